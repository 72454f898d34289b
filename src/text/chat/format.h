#pragma once

#include "text/chat/pattern.h"
#include "text/grammar/notation.h"

namespace inferrel::chat {

/// What stands around a model's reasoning.
struct Thinking {
  Pattern open = "<think>";
  Pattern close = "</think>";
};

/// How a family of models writes its replies. Each file in formats/ describes one; docs/tools.md shows how.
struct Format {
  std::string name;
  /// The ways to write one call, the usual one first.
  std::vector<Pattern> calls;
  Pattern parameter{};         ///< One argument, for calls with `{parameters}`.
  Pattern quoted_parameter{};  ///< Another way to write an argument that is a string.
  Notation notation = Notation::json;

  // Around and between the calls of one turn.
  Pattern open{};
  Pattern separator = "\n";
  Pattern close{};

  Thinking thinking{};
  /// What must come before an answer, the usual way first.
  std::vector<Pattern> answer{};
  /// Further markup, which is left out of the content.
  std::vector<Pattern> ignored{};
  /// What the template expects for a call's id, where `{id}` counts the conversation's calls. Empty: the client's own.
  Pattern id{};
  /// A variable that its templates want as "enabled" or "disabled", in place of `enable_thinking`.
  std::string thinking_switch{};
  /// Text by which to know a template that does not show past calls.
  std::string sign{};

  /// The ways to write a turn's first call.
  std::vector<Pattern> first_calls() const;
  /// Every text in its patterns.
  std::vector<std::string> texts() const;
};

/// A call as the JSON object that most families use.
inline std::string json_call(const std::string& arguments_key = "arguments", const std::string& more = "") {
  return R"({~"name"~:~ "{name}"~,~ ")" + arguments_key + R"("~:~ {arguments})" + more + "~}";
}

const std::vector<Format>& all_formats();
/// The one that is taught to a model whose template has none.
const Format& generic_format();

}  // namespace inferrel::chat

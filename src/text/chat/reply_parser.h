#pragma once

#include <functional>
#include <map>

#include "text/chat/element_reader.h"
#include "text/chat/reply_shape.h"
#include "text/chat/value_reader.h"

namespace inferrel::chat {

/// Splits a reply into content, reasoning and calls as it comes, in linear time. How the text was cut never matters.
/// What looks like markup but is not stays content.
class ReplyParser {
 public:
  using Sink = std::function<void(const TextEvent&)>;

  /// The shape must have a format. Events have no ids.
  ReplyParser(ReplyShape shape, Sink sink);

  /// Takes whole characters.
  void push(std::string_view text);
  void finish();
  /// Whether the model has begun a call that it was not to make. Nothing more comes out after that.
  bool ended() const { return state_ == State::ended; }

 private:
  enum class State { content, reasoning, arguments, elements, parameters, value, tail, between_calls, ended };
  using Result = Match::Result;

  // Each reads some of `rest_`, and returns false if it needs more text.
  bool step();
  bool read_content();
  bool read_reasoning();
  bool read_arguments(auto& reader);
  bool read_parameters();
  bool read_value();
  bool read_tail();
  bool read_between_calls();

  // Each takes what it matches.
  Result take(Pattern::Parts parts, Match* found = nullptr);
  Result take_markup();
  Result take_call(const std::vector<Pattern>& patterns, bool anywhere);
  Result take_tail();
  std::string_view take_text(std::string_view stops);
  bool take_space();

  void begin_call(std::string_view name, State state);
  void write_text(TextEvent::Kind kind, std::string_view text, bool hold_space);
  std::string& output(TextEvent::Kind kind);
  void flush();

  ReplyShape shape_;
  const Format& format_;
  Sink sink_;
  std::vector<Pattern> first_calls_;
  std::string markup_starts_;  ///< The first bytes of what can interrupt content.

  State state_;
  std::string buffer_;
  std::string_view rest_;
  bool finishing_ = false;

  bool at_start_;  ///< No text has come since the reply began, or since the last markup.
  bool after_markup_ = false;
  std::string space_;  ///< White space that is dropped if markup follows.

  int calls_ = 0;
  std::map<std::string, ArgumentTypes, std::less<>> types_by_tool_;
  ArgumentTypes* types_ = nullptr;  ///< Of the tool being called, in formats that need them.
  ValueReader reader_{Notation::json};
  std::optional<ElementReader> elements_;
  int arguments_ = 0;
  const Pattern* parameter_ = nullptr;  ///< The one whose value is being read.
  TaggedValue value_{{}};

  TextEvent::Kind output_kind_ = TextEvent::Kind::content;
  std::string output_;
};

}  // namespace inferrel::chat

#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace inferrel {

struct ToolCall {
  std::string id;  ///< May be empty: results are then matched by name and order.
  std::string name;
  std::string arguments;  ///< The text of a JSON object.
};

struct Message {
  std::string role;  ///< "system", "developer", "user", "assistant" or "tool".
  std::string content;
  std::string reasoning{};
  std::vector<ToolCall> tool_calls{};
  std::string tool_call_id{};  ///< The call that a tool's message answers.
  std::string name{};          ///< Of the speaker, or of the tool that answers.
};

struct Tool {
  std::string name;
  std::string description{};
  std::string parameters{};  ///< The text of a JSON Schema. Empty: the tool takes none.
  bool strict = false;       ///< Its arguments always fit the schema, or the request fails.
};

enum class ToolChoice { automatic, none, required, named };

/// All that decides the prompt for the assistant's next turn.
struct Conversation {
  std::vector<Message> messages;
  std::vector<Tool> tools{};
  ToolChoice tool_choice = ToolChoice::automatic;
  std::string chosen_tool{};  ///< For ToolChoice::named.
  bool parallel_tool_calls = true;
  /// A final assistant message without tool calls is continued. False starts a new turn after it.
  bool continue_final_message = true;
  std::optional<bool> thinking{};    ///< By default, as the template has it.
  std::string reasoning_effort{};    ///< Such as "low" or "high". "none" turns thinking off.
  std::string template_arguments{};  ///< The text of a JSON object of further variables. They win over the two above.
};

/// The form that an answer must have.
struct AnswerForm {
  enum class Kind { free, json_object, json_schema, regex, gbnf };

  Kind kind = Kind::free;
  std::string text{};  ///< The schema, the expression or the grammar.
};

/// A piece of a model's reply. Its views last only as long as the call that it is given to.
struct TextEvent {
  enum class Kind {
    content,
    reasoning,
    call_start,      ///< `text` is the tool's name.
    call_arguments,  ///< The texts of one call join to a JSON object, unless the reply is cut short.
    stop_string,     ///< `text` is the stop string that ended the reply. Nothing follows.
  };

  Kind kind;
  std::string_view text;  ///< Whole characters of UTF-8, and never empty.
  int call = 0;           ///< Calls count from 0, and each ends before anything else comes.
  std::string_view id{};  ///< With `call_start`: "call_" and random letters and digits.
};

}  // namespace inferrel

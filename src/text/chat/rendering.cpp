#include "text/chat/rendering.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/strings.h"
#include "text/json_text.h"

namespace inferrel::chat {
namespace {

using Json = OrderedJson;

Json object_of(const std::string& text, const std::string& what) {
  Json json = parse_json(text, what);
  if (!json.is_object()) fail("{} is {}; give a JSON object", what, json.type_name());
  return json;
}

Json arguments_of(const ToolCall& call) {
  if (trimmed(call.arguments).empty()) return Json::object();
  // A reply that was cut short comes back so. Refusing it would block its conversation for good.
  Json json = is_json(call.arguments) ? parse_json(call.arguments, "the text of a call's arguments") : Json();
  return json.is_object() ? json : Json{{"invalid_arguments", call.arguments}};
}

Json template_arguments_of(const Conversation& conversation) {
  const std::string& text = conversation.template_arguments;
  return text.empty() ? Json::object() : object_of(text, "the text of the template's arguments");
}

Json json_of(const Tool& tool) {
  const Json parameters = tool.parameters.empty()
                              ? Json{{"type", "object"}, {"properties", Json::object()}}
                              : object_of(tool.parameters, str("the schema of tool \"{}\"", tool.name));
  return {{"type", "function"},
          {"function", {{"name", tool.name}, {"description", tool.description}, {"parameters", parameters}}}};
}

/// With the spaces of Python's `json.dumps`, which models have seen most.
std::string spaced(const Json& json) {
  std::string text;
  for (auto entry = json.begin(); json.is_structured() && entry != json.end(); ++entry) {
    text += str("{}{}{}", text.empty() ? "" : ", ", json.is_object() ? json_string(entry.key()) + ": " : "",
                spaced(*entry));
  }
  if (json.is_structured()) return json.is_object() ? "{" + text + "}" : "[" + text + "]";
  return json.is_string() ? json_string(json.get_ref<const std::string&>()) : json.dump();
}

Json json_of(const Message& message, const Habits& habits) {
  Json json{{"role", message.role}, {"content", message.content}};
  if (!message.reasoning.empty()) {
    for (const char* key : {"reasoning_content", "reasoning", "thinking"}) json[key] = message.reasoning;
  }
  for (const ToolCall& call : message.tool_calls) {
    Json arguments = arguments_of(call);
    if (habits.takes_arguments_as_text) arguments = spaced(arguments);
    json["tool_calls"].push_back({{"id", call.id},
                                  {"type", "function"},
                                  {"function", {{"name", call.name}, {"arguments", std::move(arguments)}}}});
  }
  if (!message.tool_call_id.empty()) json["tool_call_id"] = message.tool_call_id;
  if (!message.name.empty()) json["name"] = message.name;
  return json;
}

std::string write_arguments(const Format& format, const Json& arguments) {
  if (format.parameter.empty() && format.notation != Notation::python) return spaced(arguments);
  std::string text;
  for (const auto& [key, value] : arguments.get_ref<const Json::object_t&>()) {
    if (format.parameter.empty()) {
      const std::string word = value.is_null()       ? "None"
                               : !value.is_boolean() ? spaced(value)
                               : value               ? "True"
                                                     : "False";
      text += str("{}{}={}", text.empty() ? "" : ", ", key, word);
    } else {
      text += write(format.parameter.head(), key, value.is_string());
      text += value.is_string() ? value.get<std::string>() : spaced(value);
      text += write(format.parameter.tail());
    }
  }
  return format.parameter.empty() ? "(" + text + ")" : text;
}

}  // namespace

std::optional<bool> wants_thinking(const Conversation& conversation) {
  const Json arguments = template_arguments_of(conversation);
  for (const char* key : {"enable_thinking", "thinking"}) {
    if (arguments.contains(key) && arguments[key].is_boolean()) return arguments[key].get<bool>();
  }
  if (conversation.thinking || conversation.reasoning_effort.empty()) return conversation.thinking;
  return conversation.reasoning_effort != "none";
}

MarkedText render(const ChatTemplate& chat_template, const Habits& habits, const Conversation& conversation) {
  Json variables = Json::object();
  if (const std::optional<bool> thinking = wants_thinking(conversation)) {
    variables["enable_thinking"] = *thinking;
    variables["thinking"] = *thinking;
    if (const std::string& name = habits.format->thinking_switch; !name.empty()) {
      variables[name] = *thinking ? "enabled" : "disabled";
    }
    // A model with channels always reasons, but can be brief.
    if (!*thinking && !habits.format->answer.empty()) variables["reasoning_effort"] = "low";
  }
  const std::string& effort = conversation.reasoning_effort;
  if (!effort.empty() && effort != "none") variables["reasoning_effort"] = effort;
  variables.update(template_arguments_of(conversation));

  variables["add_generation_prompt"] = true;
  variables.erase("tools");
  for (const Tool& tool : conversation.tools) variables["tools"].push_back(json_of(tool));
  Json& messages = variables["messages"] = Json::array();
  for (const Message& message : conversation.messages) messages.push_back(json_of(message, habits));

  std::vector<std::string> call_markup;
  if (habits.own_format && !habits.shows_calls) call_markup = habits.format->texts();
  return chat_template.render_variables(variables, call_markup);
}

std::string write_calls(const Format& format, std::span<const ToolCall> calls) {
  const Pattern& pattern = format.calls[0];
  std::string text = write(format.open.parts());
  for (const ToolCall& call : calls) {
    if (&call != calls.data()) text += write(format.separator.parts());
    text += write(pattern.head(), call.name) + write_arguments(format, arguments_of(call)) + write(pattern.tail());
  }
  return text + write(format.close.parts());
}

std::string tool_instructions(const Format& format, std::span<const Tool> tools) {
  std::string text = "You can call these tools:\n\n";
  for (const Tool& tool : tools) text += spaced(json_of(tool)["function"]) + "\n";
  const ToolCall example{"", "tool_name", R"({"parameter_name":"value"})"};
  return str("{}\nTo call one, reply in exactly this form and then stop. Its result will follow.\n\n{}", text,
             write_calls(format, {&example, 1}));
}

}  // namespace inferrel::chat

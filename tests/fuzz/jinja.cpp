// An input is a chat template.

#include <nlohmann/json.hpp>

#include "fuzzing.h"
#include "text/chat/prompter.h"

void inferrel::fuzz(std::string_view input) {
  static const auto kVariables = nlohmann::ordered_json::parse(R"({
    "messages": [{"role": "user", "content": " Crème <s>\n"}, {"role": "assistant", "content": null,
                  "tool_calls": [{"function": {"name": "f", "arguments": {"a": [1, -2.5, true]}}}]}],
    "tools": [{"function": {"name": "f"}}], "big": 9223372036854775807})");
  const ChatTemplate chat_template = ChatTemplate::of({}, input);
  const MarkedText prompt = chat_template.render_variables(kVariables);
  for (const MarkedText::Range& range : prompt.literal)
    expect(range.begin <= range.end && range.end <= prompt.text.size(), "literal ranges lie in the text");
  // Learning a template's habits renders it many times, which would be slow for one that ignores the messages.
  if (!prompt.literal.empty() && input.find("tool_calls") != input.npos)
    chat::Prompter(chat_template).prepare({.messages = {{"user", "a"}}, .tools = {{"f"}}});
}

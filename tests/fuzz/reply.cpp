// An input is three bytes that choose a format, its shape and a size of piece, and then what a model generates.

#include "fuzzing.h"
#include "text/chat/reply_stream.h"
#include "text/json_text.h"

namespace inferrel {
namespace {

/// All the text of each kind of event.
std::map<TextEvent::Kind, std::string> read(const chat::ReplyShape& shape, bool stops, std::string_view text,
                                            size_t step) {
  std::map<TextEvent::Kind, std::string> texts;
  chat::ReplyStream stream(shape, std::vector<std::string>(stops, "é!"), [&](const TextEvent& event) {
    expect(!event.text.empty() && is_json(json_string(event.text)), "an event has whole characters");
    texts[event.kind] += event.text;
  });
  for (size_t at = 0; at < text.size() && stream.push(text.substr(at, step));) at += step;
  stream.finish();
  return texts;
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.size() < 3) return;
  const auto choice = [&](size_t index) { return static_cast<uint8_t>(input[index]); };
  const chat::Format& format = chat::all_formats()[choice(0) % chat::all_formats().size()];
  const chat::ReplyShape shape{
      .format = &format,
      .thinking = &format.thinking,
      .start = static_cast<chat::ReplyShape::Start>(choice(1) % 4),
      .tools = {{"f", "", R"({"properties": {"s": {"type": "string"}, "n": {"type": ["number", "null"]},
                              "l": {"type": "array", "items": {"type": "integer"}}, "o": {"type": "object"}}})"},
                {"g"}},
      .must_not_call = (choice(1) & 4) != 0,
      .parallel = (choice(1) & 8) == 0};
  const bool stops = (choice(1) & 16) != 0;
  const auto whole = read(shape, stops, input.substr(3), input.size());
  const auto cut = read(shape, stops, input.substr(3), 1 + choice(2) % 8);
  expect(whole == cut, "how a reply is cut does not matter");
}

}  // namespace inferrel

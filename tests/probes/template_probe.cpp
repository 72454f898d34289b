// Renders chat templates for the Python tests.
//
// Each line of standard input is a JSON object with `variables`, and with the `folder` of a model, a `template`, or
// both. Each line of standard output is an object with `text` and its `literal` byte ranges, or with `error`.

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "loading/checkpoint.h"
#include "text/chat_template.h"

namespace inferrel {
namespace {

using Json = nlohmann::ordered_json;

ChatTemplate template_of(const Json& request) {
  Checkpoint checkpoint;
  checkpoint.path = checkpoint.folder = request.value("folder", "");
  if (request.contains("template")) return ChatTemplate::of(checkpoint, request["template"].get<std::string>());
  if (const std::optional<ChatTemplate> own = ChatTemplate::of(checkpoint)) return *own;
  fail("{} has no chat template; pass one", checkpoint.path.string());
}

Json answer(const Json& request) {
  try {
    const MarkedText prompt = template_of(request).render_variables(request.at("variables"));
    Json literal = Json::array();
    for (const MarkedText::Range& range : prompt.literal) literal.push_back({range.begin, range.end});
    return {{"text", prompt.text}, {"literal", literal}};
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace inferrel

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << inferrel::answer(inferrel::Json::parse(line)) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

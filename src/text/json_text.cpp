#include "text/json_text.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"

namespace inferrel {

void check_json_limits(std::string_view text, std::string_view what, const JsonLimits& limits) {
  std::vector<size_t> members;
  size_t values = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (in_string) {
      in_string = byte != '"';
      if (byte == '\\') ++at;
    } else if (byte == '"') {
      in_string = true;
    } else if (byte == '{' || byte == '[') {
      members.push_back(0);
      if (members.size() > limits.nesting) fail("{} is nested more than {} deep; flatten it", what, limits.nesting);
    } else if (members.empty()) {
      continue;
    } else if (byte == '}' || byte == ']') {
      members.pop_back();
    } else if (byte == ':' && ++members.back() > limits.members) {
      fail("{} has an object of more than {} members; make it smaller", what, limits.members);
    }
    if ((byte == ',' || byte == '[' || byte == '{') && !in_string && ++values > limits.values)
      fail("{} has more than {} values; make it smaller", what, limits.values);
  }
}

OrderedJson parse_json(std::string_view text, std::string_view what) {
  // Copying and printing JSON recurse, and an ordered object searches its members one by one.
  check_json_limits(text, what, {.nesting = 100, .values = 1 << 22, .members = 4096});
  try {
    return OrderedJson::parse(text);
  } catch (const OrderedJson::parse_error& error) {
    fail("{} is not JSON; correct it at byte {}", what, error.byte);
  } catch (const OrderedJson::out_of_range&) {
    fail("{} has a number too large to hold; make it smaller", what);
  }
}

bool is_json(std::string_view text) { return OrderedJson::accept(text); }

void append_escaped(std::string& json, std::string_view text) {
  constexpr std::string_view kEscaped = "\"\\\n\r\t";
  constexpr std::string_view kLetters = "\"\\nrt";
  for (const char byte : text) {
    if (const size_t index = kEscaped.find(byte); index != std::string_view::npos) {
      json += {'\\', kLetters[index]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      json += str("\\u{:04x}", int{byte});
    } else {
      json += byte;
    }
  }
}

std::string json_string(std::string_view text) {
  std::string json = "\"";
  append_escaped(json, text);
  return json + '"';
}

}  // namespace inferrel

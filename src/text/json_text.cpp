#include "text/json_text.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"

namespace inferrel {
namespace {

/// Copying and printing JSON recurse.
constexpr size_t kMostNesting = 100;
/// An ordered object searches its members one by one.
constexpr int kMostMembers = 4096;

void check_limits(std::string_view text, std::string_view what) {
  std::vector<int> members;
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
      if (members.size() > kMostNesting) fail("{} is nested more than {} deep; flatten it", what, kMostNesting);
    } else if (members.empty()) {
      continue;
    } else if (byte == '}' || byte == ']') {
      members.pop_back();
    } else if (byte == ':' && ++members.back() > kMostMembers) {
      fail("{} has an object of more than {} members; make it smaller", what, kMostMembers);
    }
  }
}

}  // namespace

OrderedJson parse_json(std::string_view text, std::string_view what) {
  check_limits(text, what);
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

#include "text/chat/tagged_value.h"

#include <utility>

#include "base/strings.h"
#include "text/chat/pattern.h"
#include "text/chat/value_reader.h"
#include "text/json_text.h"

namespace inferrel::chat {
namespace {

constexpr size_t kLongestScalar = 64;

/// Empty if the text spells no value.
std::string json_of(const std::string& text) {
  if (!text.starts_with('{') && !text.starts_with('[')) return std::string(json_of_word(text));
  ValueReader reader(Notation::python);
  std::string json;
  return reader.read(text, json) == text.size() && reader.done() && is_json(json) ? json : "";
}

}  // namespace

bool TaggedValue::must_be_string() const {
  if (!allows("string")) return false;
  if (types_.size() == 1) return true;
  if (held_.size() <= kLongestScalar) return false;
  const size_t first = std::string_view(held_).substr(0, kLongestScalar).find_first_not_of(kWhiteSpace);
  const char start = first == std::string_view::npos ? ' ' : held_[first];
  return !(start == '{' && allows("object")) && !(start == '[' && allows("array"));
}

void TaggedValue::push(std::string_view text, std::string& json) {
  held_ += text;
  if (!is_string_ && must_be_string()) {
    is_string_ = true;
    json += '"';
  }
  if (is_string_) append_escaped(json, std::exchange(held_, {}));
}

void TaggedValue::finish(std::string& json) {
  push("", json);
  if (is_string_) {
    json += '"';
    return;
  }
  const std::string text = trimmed(held_);
  const std::string value = json_of(text);
  const auto is_allowed = [&] {
    switch (value[0]) {
      case '"': return false;
      // Where a string would do, only true JSON is anything else: "[draft]" is text.
      case '{': return allows("object") && is_json(text);
      case '[': return allows("array") && is_json(text);
      case 'n': return allows("null");
      case 't':
      case 'f': return allows("boolean");
      default: return allows("number") || (allows("integer") && value.find_first_of(".eE") == std::string::npos);
    }
  };
  json += !value.empty() && (!allows("string") || is_allowed()) ? value : json_string(held_);
}

}  // namespace inferrel::chat

#include "text/chat/value_reader.h"

#include <algorithm>
#include <utility>

#include "base/strings.h"
#include "text/chat/pattern.h"
#include "text/json_text.h"

namespace inferrel::chat {
namespace {

constexpr size_t kLongestWord = 1024;
constexpr size_t kNowhere = std::string_view::npos;

/// Reads what starts with a backslash. One that starts no escape stands for itself, as in Python.
size_t read_escape(std::string_view text, std::string& json) {
  if (text.size() < 2) return 0;
  const size_t digits = text[1] == 'u' ? 4 : text[1] == 'x' ? 2 : 0;
  const std::string_view code = text.substr(2, digits);
  const bool known = digits > 0 ? code.find_first_not_of("0123456789abcdefABCDEF") == kNowhere
                                : std::string_view(R"("'\/bfnrt)").find(text[1]) != kNowhere;
  if (!known) {
    json += R"(\\)";
    return 1;
  }
  if (code.size() < digits) return 0;
  json += text[1] == 'x' ? "\\u00" : text[1] == '\'' ? "'" : text.substr(0, 2);
  json += code;
  return 2 + digits;
}

}  // namespace

std::string_view json_of_word(std::string_view word) {
  if (word == "True") return "true";
  if (word == "False") return "false";
  if (word == "None") return "null";
  return is_json(word) ? word : "";
}

size_t ValueReader::read(std::string_view text, std::string& json) {
  size_t at = 0;
  for (size_t size = 1; size > 0 && at < text.size() && !done(); at += size) {
    size = quote_.empty() ? read_structure(text.substr(at), json) : read_string(text.substr(at), json);
  }
  return at;
}

size_t ValueReader::read_string(std::string_view text, std::string& json) {
  if (text.starts_with(quote_)) {
    json += '"';
    return std::exchange(quote_, {}).size();
  }
  if (quote_.starts_with(text)) return 0;
  if (text[0] == '\\' && quote_ != kGemmaQuote) return read_escape(text, json);
  const size_t size = std::min(text.find_first_of(std::string{quote_[0], '\\'}, 1), text.size());
  append_escaped(json, text.substr(0, size));
  return size;
}

size_t ValueReader::read_structure(std::string_view text, std::string& json) {
  const char first = text[0];
  if (kWhiteSpace.find(first) != kNowhere) {
    (comma_.empty() ? json : comma_) += first;
    return 1;
  }
  if (first == '}' || first == ']' || first == ')') {
    comma_.clear();
    json += closers_.back();
    closers_.pop_back();
    return 1;
  }
  json += std::exchange(comma_, {});
  if (first == '{' || first == '[' || first == '(') {
    wants_key_ = first == '{' || (first == '(' && !started_);
    started_ = true;
    json += wants_key_ ? '{' : '[';
    closers_ += wants_key_ ? '}' : ']';
  } else if (first == ',') {
    comma_ += ',';
    wants_key_ = closers_.back() == '}';
  } else if (first == ':' || first == '=') {
    json += ':';
    wants_key_ = false;
  } else {
    return read_word(text, json);
  }
  return 1;
}

size_t ValueReader::read_word(std::string_view text, std::string& json) {
  for (const std::string_view quote : {std::string_view("\""), std::string_view("'"), kGemmaQuote}) {
    if (quote == kGemmaQuote && notation_ != Notation::gemma) continue;
    if (text.starts_with(quote)) {
      json += '"';
      return (quote_ = quote).size();
    }
    if (quote.starts_with(text)) return 0;
  }
  size_t size = text.substr(0, kLongestWord).find_first_of(wants_key_ ? ":=,}])" : ",}])\n");
  if (size == kNowhere) {
    if (text.size() < kLongestWord) return 0;
    for (size = kLongestWord - 1; (text[size] & 0xC0) == 0x80;) --size;  // keeps characters whole
  }
  const std::string word = trimmed(text.substr(0, size));
  const std::string_view scalar = wants_key_ ? "" : json_of_word(word);
  json += scalar.empty() ? json_string(word) : scalar;
  json += text.substr(0, size).substr(text.substr(0, size).find_last_not_of(kWhiteSpace) + 1);
  return size;
}

}  // namespace inferrel::chat

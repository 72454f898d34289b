#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text/jinja/unicode.h"
#include "text/jinja/value.h"

// Python's operations on strings. Each byte of a result has the origin of the byte that it was made from.
namespace inferrel::jinja {

inline constexpr size_t kNotFound = std::string_view::npos;

enum class Side { left, right, both };

size_t find_first(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);

/// Removes the characters in the string `unwanted`, or spaces if that is none.
String strip(const String& text, const Value& unwanted, Side side);
/// At each `separator`, or at runs of spaces if that is none. A negative `limit` allows any number of cuts.
Values split(const String& text, const Value& separator, int64_t limit);
Values split_from_right(const String& text, const Value& separator, int64_t limit);
Values split_lines(const String& text, bool keep_ends);
String join(const List& strings, const String& separator);
String replace(const String& text, std::string_view old_text, const String& new_text, int64_t limit);
String repeat(const String& text, int64_t times);
/// Adds `fill` on `side` up to `width` characters.
String pad(const String& text, int64_t width, const String& fill, Side side);
/// Adds zeros after the sign, if there is one.
String pad_with_zeros(const String& text, int64_t width);
/// `count` characters from character `first` on.
String substring(const String& text, size_t first, size_t count);

String to_lower(const String& text);
String to_upper(const String& text);
String capitalize(const String& text);

/// Replaces each character for which `replacement_of(code_point)` is a string that is not empty.
template <class Function>
String map_characters(const String& text, Function replacement_of) {
  String result;
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text.view(), at);
    const std::string replacement =
        character.code_point == Character::kBroken ? std::string() : replacement_of(character.code_point);
    if (!replacement.empty()) {
      result.append(text.substr(copied, at - copied));
      result.append(replacement, text.origin_at(at));
      copied = at + character.size;
    }
    at += character.size;
  }
  if (copied == 0) return text;
  result.append(text.substr(copied));
  return result;
}

}  // namespace inferrel::jinja

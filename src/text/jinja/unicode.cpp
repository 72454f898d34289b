#include "text/jinja/unicode.h"

#include <utf8proc.h>

#include <array>

#include "text/jinja/budget.h"

namespace inferrel::jinja {
namespace {

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

Character decode(std::string_view bytes) {
  spend_on_bytes(bytes.size());
  int32_t code_point = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), &code_point);
  return {size == std::ssize(bytes) ? code_point : Character::kBroken, bytes.size()};
}

bool is_in(int32_t code_point, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code_point);
  return first <= category && category <= last;
}

}  // namespace

Character character_at(std::string_view text, size_t offset) {
  size_t end = offset + 1;
  while (end < text.size() && is_continuation(text[end])) ++end;
  return decode(text.substr(offset, end - offset));
}

Character character_before(std::string_view text, size_t offset) {
  size_t begin = offset - 1;
  while (begin > 0 && is_continuation(text[begin])) --begin;
  return decode(text.substr(begin, offset - begin));
}

size_t count_characters(std::string_view text) {
  spend_on_bytes(text.size());
  size_t count = !text.empty();
  for (size_t at = 1; at < text.size(); ++at) count += !is_continuation(text[at]);
  return count;
}

size_t offset_of_character(std::string_view text, size_t index) {
  size_t at = 0;
  while (index > 0 && ++at < text.size()) index -= !is_continuation(text[at]);
  spend_on_bytes(at);
  return std::min(at, text.size());
}

std::string to_utf8(int32_t code_point) {
  std::array<uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(code_point, bytes.data());
  return {reinterpret_cast<const char*>(bytes.data()), static_cast<size_t>(size)};
}

bool is_space(int32_t code_point) {
  const utf8proc_property_t& property = *utf8proc_get_property(code_point);
  return property.category == UTF8PROC_CATEGORY_ZS || property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_B || property.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

bool is_letter(int32_t code_point) { return is_in(code_point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }

bool is_digit(int32_t code_point) { return utf8proc_category(code_point) == UTF8PROC_CATEGORY_ND; }

bool is_letter_or_number(int32_t code_point) {
  return is_letter(code_point) || is_in(code_point, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_lower(int32_t code_point) { return utf8proc_category(code_point) == UTF8PROC_CATEGORY_LL; }

bool is_upper(int32_t code_point) { return utf8proc_category(code_point) == UTF8PROC_CATEGORY_LU; }

bool is_printable(int32_t code_point) {
  return code_point == ' ' || is_in(code_point, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_line_break(int32_t code_point) {
  return utf8proc_get_property(code_point)->bidi_class == UTF8PROC_BIDI_CLASS_B || code_point == '\v' ||
         code_point == '\f' || code_point == U'\u2028';
}

std::string lower_case_of(int32_t code_point) { return to_utf8(utf8proc_tolower(code_point)); }

std::string upper_case_of(int32_t code_point) {
  // Only case folding knows the letters that become several, such as "ß".
  std::array<int32_t, 4> letters{};
  const auto count = utf8proc_decompose_char(code_point, letters.data(), letters.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || !is_lower(code_point)) return to_utf8(utf8proc_toupper(code_point));
  std::string upper;
  for (int i = 0; i < count; ++i) upper += to_utf8(utf8proc_toupper(letters[i]));
  return upper;
}

std::string title_case_of(int32_t code_point) { return to_utf8(utf8proc_totitle(code_point)); }

size_t skip_spaces(std::string_view text, size_t offset) {
  while (offset < text.size()) {
    const Character character = character_at(text, offset);
    if (!is_space(character.code_point)) break;
    offset += character.size;
  }
  return offset;
}

std::string_view without_trailing_spaces(std::string_view text) {
  while (!text.empty()) {
    const Character character = character_before(text, text.size());
    if (!is_space(character.code_point)) break;
    text.remove_suffix(character.size);
  }
  return text;
}

}  // namespace inferrel::jinja

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace inferrel::jinja {

/// A byte and the continuation bytes after it. Broken UTF-8 passes through every operation unchanged.
struct Character {
  static constexpr int32_t kBroken = -1;

  int32_t code_point;
  size_t size;
};

Character character_at(std::string_view text, size_t offset);
Character character_before(std::string_view text, size_t offset);
size_t count_characters(std::string_view text);
/// Where character `index` begins, or the size of the text if it has no such character.
size_t offset_of_character(std::string_view text, size_t index);
std::string to_utf8(int32_t code_point);

// Classes and cases of characters, as Python defines them.
bool is_space(int32_t code_point);
bool is_letter(int32_t code_point);
bool is_digit(int32_t code_point);
bool is_letter_or_number(int32_t code_point);
bool is_lower(int32_t code_point);
bool is_upper(int32_t code_point);
bool is_printable(int32_t code_point);
bool is_line_break(int32_t code_point);
std::string lower_case_of(int32_t code_point);
std::string upper_case_of(int32_t code_point);
std::string title_case_of(int32_t code_point);

/// The offset of the first character from `offset` on that is not a space.
size_t skip_spaces(std::string_view text, size_t offset);
std::string_view without_trailing_spaces(std::string_view text);

}  // namespace inferrel::jinja

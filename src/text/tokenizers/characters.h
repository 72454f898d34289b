#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace inferrel::tokenizers {

/// What SentencePiece vocabularies write for a space.
inline constexpr std::string_view kSpaceMark = "▁";
inline constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Character {
  char32_t code;
  size_t size;  ///< In UTF-8.
};

Character multibyte_character_at(std::string_view text, size_t offset);

/// A byte that starts no valid sequence reads as U+FFFD, of size 1.
inline Character character_at(std::string_view text, size_t offset) {
  const auto byte = static_cast<uint8_t>(text[offset]);
  return byte < 0x80 ? Character{byte, 1} : multibyte_character_at(text, offset);
}

/// The character that ends at `offset`, which is not 0.
Character character_before(std::string_view text, size_t offset);

void append_character(std::string& text, char32_t code);

/// The text with U+FFFD for each byte that is not valid UTF-8.
std::string valid_utf8(std::string_view text);

/// Unicode's White_Space property.
bool is_space(char32_t code);

/// Where the run of white space that starts at `offset` ends.
size_t skip_spaces(std::string_view text, size_t offset);
/// Where the run of white space that ends at `offset` starts.
size_t skip_spaces_back(std::string_view text, size_t offset);

/// `from` is not empty.
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// Byte-level vocabularies spell each byte as one printable character.
char32_t byte_to_letter(uint8_t byte);
std::optional<uint8_t> letter_to_byte(char32_t letter);

/// The most bytes that a stage may put in place of a character.
inline constexpr size_t kLongestReplacement = 64;

/// Fails if stages have made far more of a text than any real ones do. A chain of them could otherwise double it again
/// and again.
void check_growth(size_t before, size_t after);

}  // namespace inferrel::tokenizers

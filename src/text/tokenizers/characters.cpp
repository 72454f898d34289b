#include "text/tokenizers/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace inferrel::tokenizers {
namespace {

/// Bytes that are printable in Latin-1 stand for themselves, and the other 68 take the letters from U+0100 on.
struct ByteAlphabet {
  std::array<char32_t, 256> letters{};
  std::array<std::optional<uint8_t>, 256 + 68> bytes{};

  constexpr ByteAlphabet() {
    char32_t spare = 256;
    for (char32_t byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      letters[byte] = printable ? byte : spare++;
      bytes[letters[byte]] = static_cast<uint8_t>(byte);
    }
  }
};

constexpr ByteAlphabet kByteAlphabet;

}  // namespace

Character multibyte_character_at(std::string_view text, size_t offset) {
  int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data() + offset),
                                     static_cast<utf8proc_ssize_t>(text.size() - offset), &code);
  if (size <= 0) return {kReplacementCharacter, 1};
  return {static_cast<char32_t>(code), static_cast<size_t>(size)};
}

Character character_before(std::string_view text, size_t offset) {
  for (size_t size = 1; size <= std::min<size_t>(offset, 4); ++size) {
    if ((text[offset - size] & 0xC0) == 0x80) continue;
    const Character character = character_at(text, offset - size);
    if (character.size == size) return character;
    break;
  }
  return {kReplacementCharacter, 1};
}

void append_character(std::string& text, char32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  std::array<uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size);
}

std::string valid_utf8(std::string_view text) {
  std::string result;
  size_t copied = 0;
  for (size_t offset = 0; offset < text.size();) {
    uint64_t eight = 0x80;
    if (text.size() - offset >= sizeof(eight)) std::memcpy(&eight, &text[offset], sizeof(eight));
    if ((eight & 0x8080808080808080) == 0) {  // all ASCII
      offset += sizeof(eight);
      continue;
    }
    const auto [code, size] = character_at(text, offset);
    if (code == kReplacementCharacter) {
      result += text.substr(copied, offset - copied);
      append_character(result, code);
      copied = offset + size;
    }
    offset += size;
  }
  result += text.substr(copied);
  return result;
}

bool is_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  const auto category = utf8proc_category(static_cast<int32_t>(code));
  return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

size_t skip_spaces(std::string_view text, size_t offset) {
  while (offset < text.size()) {
    const auto [code, size] = character_at(text, offset);
    if (!is_space(code)) break;
    offset += size;
  }
  return offset;
}

size_t skip_spaces_back(std::string_view text, size_t offset) {
  while (offset > 0) {
    const auto [code, size] = character_before(text, offset);
    if (!is_space(code)) break;
    offset -= size;
  }
  return offset;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  size_t copied = 0;
  for (size_t found = text.find(from); found != std::string_view::npos; found = text.find(from, copied)) {
    result.append(text.substr(copied, found - copied)).append(to);
    copied = found + from.size();
  }
  result += text.substr(copied);
  return result;
}

void check_growth(size_t before, size_t after) {
  constexpr size_t kMostGrowth = 32;
  if (after > kMostGrowth * before + 4 * kLongestReplacement)
    fail("the tokenizer makes a text over {} times as long; get the model again", kMostGrowth);
}

char32_t byte_to_letter(uint8_t byte) { return kByteAlphabet.letters[byte]; }

std::optional<uint8_t> letter_to_byte(char32_t letter) {
  return letter < kByteAlphabet.bytes.size() ? kByteAlphabet.bytes[letter] : std::nullopt;
}

}  // namespace inferrel::tokenizers

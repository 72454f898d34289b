#include "text/tokenizers/escapes.h"

#include <charconv>

#include "base/error.h"
#include "text/tokenizers/characters.h"

namespace inferrel::tokenizers {
namespace {

constexpr std::string_view kLetters = "tnr\\";
constexpr std::string_view kMeanings = "\t\n\r\\";

}  // namespace

std::string escape_bytes(std::string_view bytes) {
  std::string literal;
  for (const char byte : bytes) {
    if (const size_t index = kMeanings.find(byte); index != std::string_view::npos) {
      literal += {'\\', kLetters[index]};
    } else if (byte >= ' ' && byte <= '~') {
      literal += byte;
    } else {
      literal += str("\\x{:02x}", static_cast<uint8_t>(byte));
    }
  }
  return literal;
}

std::string unescape(std::string_view literal, bool of_bytes) {
  std::string bytes;
  for (size_t at = 0; at < literal.size();) {
    const char first = literal[at++];
    if (first != '\\' || at == literal.size()) {
      bytes += first;
      continue;
    }
    const char kind = literal[at++];
    const size_t count = kind == 'x' ? 2 : kind == 'u' ? 4 : kind == 'U' ? 8 : 0;
    if (count == 0) {
      const size_t index = kLetters.find(kind);
      bytes += index == std::string_view::npos ? kind : kMeanings[index];
      continue;
    }
    const std::string_view digits = literal.substr(at, count);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
    if (static_cast<size_t>(end - digits.data()) != count || code > 0x10FFFF) {
      fail("the tokenizer's token {:?} has a malformed escape; get the model again", literal);
    }
    at += count;
    if (kind == 'x' && of_bytes) {
      bytes += static_cast<char>(code);
    } else {
      append_character(bytes, code);
    }
  }
  return bytes;
}

}  // namespace inferrel::tokenizers

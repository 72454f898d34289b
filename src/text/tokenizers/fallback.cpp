#include "text/tokenizers/fallback.h"

#include <charconv>

#include "base/error.h"

namespace inferrel::tokenizers {

Fallback::Fallback(const Vocabulary& vocabulary, Options options) : options_(options) {
  if (!options.bytes) return;
  for (size_t byte = 0; byte < byte_tokens_.size(); ++byte)
    byte_tokens_[byte] = vocabulary.find(str("<0x{:02X}>", byte));
}

void Fallback::encode(std::string_view text, size_t word_start, std::vector<Token>& tokens) const {
  const size_t start = tokens.size();
  for (const uint8_t byte : text) {
    if (const std::optional<Token> token = byte_tokens_[byte]) tokens.push_back(*token);
  }
  if (tokens.size() - start == text.size()) return;

  tokens.resize(start);
  const bool fused = options_.fuse_unknown && start > word_start && tokens.back() == options_.unknown;
  if (options_.unknown && !fused) tokens.push_back(*options_.unknown);
}

std::optional<char> spelled_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace inferrel::tokenizers

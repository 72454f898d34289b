#include "text/tokenizers/gguf_spellings.h"

#include "base/error.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/escapes.h"

namespace inferrel::tokenizers {

// For "bert", GGUF marks the tokens that start a word, where WordPiece marks those that continue one.

std::string stored_spelling(std::string_view model, std::string_view own, TokenType type) {
  if (model == "rwkv" && type == TokenType::normal) return escape_bytes(own);
  if (model != "bert" || type != TokenType::normal) return std::string(own);
  return own.starts_with("##") ? std::string(own.substr(2)) : str("{}{}", kSpaceMark, own);
}

std::string own_spelling(std::string_view model, std::string_view stored, TokenType type) {
  if (model == "rwkv" && type == TokenType::normal) return unescape(stored, true);
  if (model != "bert") return std::string(stored);
  if (stored.starts_with(kSpaceMark) && stored != kSpaceMark) return std::string(stored.substr(kSpaceMark.size()));
  return type == TokenType::normal && !is_tag(stored) ? str("##{}", stored) : std::string(stored);
}

}  // namespace inferrel::tokenizers

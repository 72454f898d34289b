#include "text/tokenizers/pieces.h"

#include <algorithm>
#include <array>
#include <utility>

#include "text/tokenizers/characters.h"
#include "text/tokenizers/fallback.h"

namespace inferrel::tokenizers {

Decoder decode_byte_letters() {
  return [](std::string& piece, TokenKind kind) {
    if (kind != TokenKind::normal) return;  // added tokens are stored as plain text
    std::string bytes;
    for (size_t offset = 0; offset < piece.size();) {
      const auto [code, size] = character_at(piece, offset);
      const std::optional<uint8_t> byte = letter_to_byte(code);
      if (!byte) return;
      bytes += static_cast<char>(*byte);
      offset += size;
    }
    piece = bytes;
  };
}

Decoder decode_byte_tokens() {
  return [](std::string& piece, TokenKind) {
    if (const std::optional<char> byte = spelled_byte(piece)) piece = *byte;
  };
}

Decoder decode_mark(std::string mark, std::string content) {
  return [mark = std::move(mark), content = std::move(content)](std::string& piece, TokenKind) {
    if (!mark.empty()) piece = replace_all(piece, mark, content);
  };
}

Decoder decode_word_pieces(std::string continuation, bool tidy) {
  return [continuation = std::move(continuation), tidy](std::string& piece, TokenKind) {
    constexpr std::array kClosers = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
    if (piece.starts_with(continuation)) {
      piece.erase(0, continuation.size());
    } else if (!tidy || std::ranges::none_of(kClosers, [&](const char* closer) { return piece.starts_with(closer); })) {
      piece.insert(piece.begin(), ' ');
    }
  };
}

Pieces::Pieces(const Vocabulary& vocabulary, const std::vector<Decoder>& decoders) {
  offsets_.reserve(vocabulary.size() + 1);
  std::string piece;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const TokenKind kind = vocabulary.kind(token);
    if (kind != TokenKind::special && kind != TokenKind::unused) {
      piece = vocabulary.spelling(token);
      for (const Decoder& decode : decoders) {
        decode(piece, kind);
        check_growth(vocabulary.spelling(token).size(), piece.size());
      }
      bytes_ += piece;
    }
    offsets_.push_back(bytes_.size());
  }
}

}  // namespace inferrel::tokenizers

#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizers/vocabulary.h"

namespace inferrel::tokenizers {

/// One step from a token's spelling towards the bytes that it stands for.
using Decoder = std::function<void(std::string& piece, TokenKind kind)>;

/// Undoes spell_bytes.
Decoder decode_byte_letters();
/// Turns <0x0A> into that byte.
Decoder decode_byte_tokens();
/// Turns a space mark into a space.
Decoder decode_mark(std::string mark, std::string content = " ");
/// Puts a space before each token that does not start with `continuation`, and with `tidy` none before punctuation.
Decoder decode_word_pieces(std::string continuation, bool tidy);

/// The bytes of every token, worked out once so that decoding is a look-up.
class Pieces {
 public:
  Pieces(const Vocabulary& vocabulary, const std::vector<Decoder>& decoders);

  std::string_view operator[](Token token) const {
    return std::string_view(bytes_).substr(offsets_[token], offsets_[token + 1] - offsets_[token]);
  }

 private:
  std::string bytes_;
  std::vector<size_t> offsets_{0};
};

}  // namespace inferrel::tokenizers

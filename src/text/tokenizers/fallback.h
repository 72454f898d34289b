#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizers/vocabulary.h"

namespace inferrel::tokenizers {

/// What a model gives for text that its vocabulary lacks: byte tokens, or else the unknown token, or else nothing.
class Fallback {
 public:
  struct Options {
    std::optional<Token> unknown{};
    bool fuse_unknown = true;  ///< Unknown characters in a row give one token.
    bool bytes = false;        ///< Use the tokens <0x00> to <0xFF>.
  };

  Fallback(const Vocabulary& vocabulary, Options options);

  bool drops_text() const { return !options_.unknown && !options_.bytes; }

  /// The tokens of the current word start at `word_start`.
  void encode(std::string_view text, size_t word_start, std::vector<Token>& tokens) const;

 private:
  Options options_;
  std::array<std::optional<Token>, 256> byte_tokens_{};
};

/// The byte that a spelling such as <0x0A> stands for.
std::optional<char> spelled_byte(std::string_view spelling);

}  // namespace inferrel::tokenizers

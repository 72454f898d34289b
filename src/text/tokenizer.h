#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "loading/checkpoint.h"
#include "text/marked_text.h"

namespace inferrel {

struct EncodeOptions {
  /// Add what the model expects around a text (BOS, [CLS] and [SEP], EOS), but never a second BOS.
  bool add_special = true;
  /// Read the text of a special token as that token, outside literal ranges.
  bool parse_special = true;
};

/// Two texts as one input.
struct TokenPair {
  std::vector<Token> tokens;
  int64_t second_type = 0;  ///< Where the tokens of the second type start. 0: all are of the first.
};

/// Turns text into a model's tokens and back. Immutable, so threads may share one.
class Tokenizer {
 public:
  /// From a folder's tokenizer.json or a GGUF file's `tokenizer.ggml.*` keys. Fails if there is neither.
  explicit Tokenizer(const Checkpoint& checkpoint);
  ~Tokenizer();

  std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;
  std::vector<Token> encode(const MarkedText& text, EncodeOptions options = {}) const;
  /// With what the model expects around and between them. The text of a special token stays text.
  TokenPair encode_pair(std::string_view first, std::string_view second) const;

  /// The bytes that a token adds to a text: maybe part of a character, and none for a special token or an id past the
  /// vocabulary. `at_start` drops the space that the tokenizer itself puts before a text.
  std::string_view piece(Token token, bool at_start = false) const;
  std::string decode(std::span<const Token> tokens) const;

  /// A token's entry in the vocabulary, such as "<|im_end|>".
  std::string_view spelling(Token token) const;
  /// The token with exactly that entry.
  std::optional<Token> find(std::string_view spelling) const;
  int size() const;
  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  /// The tokens that end a text or a turn, as far as the tokenizer's own files say.
  std::span<const Token> end_tokens() const;

 private:
  struct Impl;
  std::unique_ptr<const Impl> impl_;
};

}  // namespace inferrel

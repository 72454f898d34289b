#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loading/checkpoint.h"
#include "text/marked_text.h"
#include "text/tokenizers/added_tokens.h"
#include "text/tokenizers/models.h"
#include "text/tokenizers/normalizers.h"
#include "text/tokenizers/pieces.h"
#include "text/tokenizers/pre_tokenizers.h"
#include "text/tokenizers/vocabulary.h"

namespace inferrel::tokenizers {

/// A token that goes with a pair of texts, or the place of one of them.
struct PairPart {
  static constexpr Token kFirstText = -1;
  static constexpr Token kSecondText = -2;

  Token token;
  bool of_second_type = false;
};

/// The stages of a tokenizer, in the order that a text passes them, whichever file they came from.
struct Pipeline {
  /// On the heap, so that the model's reference to it survives a move.
  std::unique_ptr<Vocabulary> vocabulary = std::make_unique<Vocabulary>();

  AddedTokens raw_tokens;
  std::vector<Normalizer> normalizers;
  AddedTokens normalized_tokens;
  std::vector<PreTokenizer> pre_tokenizers;
  WordModel model;
  std::vector<Token> before_text;
  std::vector<Token> after_text;
  std::vector<PairPart> pair{{PairPart::kFirstText}, {PairPart::kSecondText, true}};

  std::vector<Decoder> decoders;
  bool adds_leading_space = false;

  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> end_tokens;

  /// Takes any bytes, and gives valid UTF-8.
  std::string normalize(std::string_view text) const;

  /// The text's own tokens, without those that go before and after it.
  std::vector<Token> encode(std::string_view text, std::span<const MarkedText::Range> literal,
                            bool parse_special) const;
};

/// From a GGUF file's `tokenizer.ggml.*` keys, and the `inferrel.tokenizer.*` keys of a file that we converted.
Pipeline read_gguf_pipeline(const Metadata& metadata);

struct Description;
Pipeline build_pipeline(const Description& description);

}  // namespace inferrel::tokenizers

#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizers/fallback.h"
#include "text/tokenizers/vocabulary.h"

namespace inferrel::tokenizers {

/// Appends one word's tokens. A model refers to its vocabulary, which must be complete and outlive it.
using WordModel = std::function<void(std::string_view word, std::vector<Token>& tokens)>;

/// Two spellings that BPE joins.
struct MergeRule {
  std::string_view left;
  std::string_view right;

  /// From "left right".
  static MergeRule parse(std::string_view line);
};

/// Byte-pair encoding that applies the earliest rule first. With `whole_words`, a word that is a token skips the rules.
WordModel ranked_bpe(const Vocabulary& vocabulary, std::span<const MergeRule> rules, Fallback::Options fallback,
                     bool whole_words);

/// SentencePiece's byte-pair encoding, which first joins the pair that makes the token with the highest score.
WordModel scored_bpe(const Vocabulary& vocabulary, Fallback::Options fallback);

/// Chooses the tokens with the highest sum of scores.
WordModel unigram(const Vocabulary& vocabulary, Fallback::Options fallback);

/// RWKV's: takes the longest token that fits, byte by byte from left to right.
WordModel longest_match(const Vocabulary& vocabulary);

/// PLaMo's: as Unigram, with scores rounded to whole numbers, and ties going to the longer first token.
WordModel cheapest_path(const Vocabulary& vocabulary);

struct WordPieceOptions {
  Token unknown;
  std::string continuation = "##";  ///< Starts the spelling of each token but a word's first.
  int64_t longest_word = 100;       ///< In characters. A longer one is unknown.
};

/// Takes the longest token that fits, from left to right.
WordModel word_piece(const Vocabulary& vocabulary, WordPieceOptions options);

}  // namespace inferrel::tokenizers

#pragma once

#include <chrono>
#include <mutex>

#include "text/grammar/matcher.h"
#include "text/tokenizer.h"

namespace inferrel::grammar {

/// What each token adds to a reply. Threads may share it.
class TokenTexts {
 public:
  /// A special token shows nothing, unless `markup` holds its spelling.
  TokenTexts(const Tokenizer& tokenizer, std::string markup) : tokenizer_(tokenizer), markup_(std::move(markup)) {}

  /// As Tokenizer::piece.
  std::string_view text(Token token, bool at_start = false) const;
  bool is_markup(std::string_view text) const { return text.size() > 2 && markup_.find(text) != std::string::npos; }

  /// The texts as a trie, laid out depth first.
  struct Trie {
    struct Node {
      char byte;
      uint16_t depth;        ///< 0 for a first byte.
      uint32_t next;         ///< The first node that is not below this one.
      uint32_t first_token;  ///< The place in `tokens` of the first text that starts so.
    };

    std::vector<Node> nodes;    ///< The last only marks the end.
    std::vector<Token> tokens;  ///< In the order of their texts.
  };
  /// Made when first needed.
  const Trie& trie() const;

 private:
  const Tokenizer& tokenizer_;
  std::string markup_;
  mutable std::once_flag made_;
  mutable Trie trie_;
};

/// Tells which tokens a grammar allows next.
class TokenMatcher {
 public:
  TokenMatcher(Matcher matcher, const TokenTexts& texts, std::vector<Token> end_tokens)
      : matcher_(std::move(matcher)), texts_(texts), trie_(texts.trie()), end_tokens_(std::move(end_tokens)) {}

  /// As refusals pile up, it sets the logits of more and more forbidden tokens to -inf.
  bool allows(Token token, std::span<float> logits);
  void accept(Token token);

 private:
  using Clock = std::chrono::steady_clock;

  bool ends(Token token) const;
  bool may_end_with(std::string_view text);
  void strike_out(int64_t steps, std::span<float> logits);
  void count_time(Clock::time_point start);

  Matcher matcher_;
  const TokenTexts& texts_;
  const TokenTexts::Trie& trie_;
  std::vector<Token> end_tokens_;

  // Of the search for one token.
  int64_t refusals_ = 0;
  uint32_t node_ = 0;  ///< How far the trie has been walked.
  Clock::duration spent_{};
  bool slow_ = false;

  int slow_spells_ = 0;  ///< Since a token was last found quickly.
};

}  // namespace inferrel::grammar

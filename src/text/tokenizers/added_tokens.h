#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizers/trie.h"
#include "text/tokenizers/vocabulary.h"

namespace inferrel::tokenizers {

/// A token that is found in the text as a whole, before the model sees any of it.
struct AddedToken {
  Token token;
  TokenKind kind;
  bool strips_left = false;  ///< Takes the white space before it.
  bool strips_right = false;
  bool whole_word = false;  ///< Matches only where no letter or digit touches it.
};

class AddedTokens {
 public:
  struct Match {
    size_t begin;
    size_t end;
    Token token;
  };

  void add(std::string_view text, AddedToken token);
  bool empty() const { return tokens_.empty(); }

  /// The leftmost longest matches. Only tokens that are words may overlap a `literal` range.
  std::vector<Match> find(std::string_view text, std::span<const MarkedText::Range> literal, bool parse_special) const;

 private:
  std::vector<AddedToken> tokens_;
  Trie indices_;
};

}  // namespace inferrel::tokenizers

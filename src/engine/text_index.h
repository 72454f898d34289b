#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace inferrel {

/// Tokens, with the means to find where a text's last few have come before.
class TextIndex {
 public:
  /// Between two texts. It matches nothing.
  static constexpr Token kBreak = -1;
  /// Matches longer than this are as good as each other.
  static constexpr int64_t kLongMatch = 32;

  struct Match {
    int64_t next = 0;    ///< The place of the token that followed.
    int64_t length = 0;  ///< 0: there is none.
  };

  /// Tuned for about that many tokens.
  explicit TextIndex(int64_t expected);

  std::span<const Token> tokens() const { return tokens_; }
  void append(Token token);
  /// The longest match for the end of `text`, and the latest of those. It looks at only a few places, so it may miss.
  Match find(std::span<const Token> text) const;

 private:
  /// Runs of these lengths are hashed. The long ones find a passage among many that end alike.
  static constexpr std::array<size_t, 3> kRuns{6, 2, 1};
  using Links = std::array<int32_t, kRuns.size()>;

  size_t bucket(std::span<const Token> run) const;

  std::vector<Token> tokens_;
  std::vector<Links> latest_;   ///< By hash, the last place that follows such a run. 0: none.
  std::vector<Links> earlier_;  ///< By place, the one before it with the same hash.
};

}  // namespace inferrel

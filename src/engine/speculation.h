#pragma once

#include "engine/request.h"
#include "engine/text_index.h"

namespace inferrel {

class Sequence;

inline constexpr int64_t kLongestDraft = 64;

/// How often a kind of guess has been right lately.
struct HitRate {
  double hits = 0;
  double tries = 0;

  /// With few tries, it stays near what was `expected`.
  double chance(double expected) const {
    constexpr double kTriesExpected = 4;
    return (hits + kTriesExpected * expected) / (tries + kTriesExpected);
  }
  void fade(double kept) {
    hits *= kept;
    tries *= kept;
  }
  void count(bool hit, double kept) {
    fade(kept);
    hits += hit ? 1 : 0;
    tries += 1;
  }
};

/// For matches of 1, 2, 3, 4, 8, 16 and 32 tokens or more, and last for a draft model.
using HitRates = std::array<HitRate, 8>;

/// One sequence's part in speculation.
struct Speculation {
  Speculation(const Request& asked, const std::vector<Token>& so_far);
  Speculation(const Speculation&) = delete;
  Speculation& operator=(const Speculation&) = delete;
  ~Speculation();

  const Request& request;
  const std::vector<Token>& tokens;  ///< The sequence's own, which grow.
  int64_t room = 0;                  ///< The most that it can take now.
  std::vector<Token> draft;

  // The speculator's:
  TextIndex index;
  TextIndex::Match match;
  bool match_is_own = true;  ///< Or in an earlier answer.
  HitRates rates{};
  std::vector<Token> unscored;       ///< The draft model's last guesses.
  int64_t shown = 0;                 ///< Tokens that the draft model has evaluated. -1: it cannot help.
  std::shared_ptr<Sequence> errand;  ///< What the draft model is doing for it.
};

}  // namespace inferrel

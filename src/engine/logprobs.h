#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace inferrel {

/// Natural logarithms of the model's own probabilities: before biases, penalties, constraints and the temperature.
struct TokenLogprobs {
  struct Alternative {
    Token token;
    double logprob;
  };

  Token token;
  double logprob;
  std::vector<Alternative> top{};  ///< The likeliest first. It may include the token itself.
};

/// Scores `token` and the `top` likeliest by a row of logits. Throws NotFinite.
TokenLogprobs logprobs_of(std::span<const float> logits, Token token, int64_t top);

}  // namespace inferrel

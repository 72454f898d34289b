#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/token.h"

namespace inferrel {

/// In the order in which they apply, which is that of `transformers`. The defaults are llama.cpp's.
struct SamplingOptions {
  std::map<Token, float> logit_bias{};
  int64_t penalty_window = 64;  ///< How many of the latest tokens the penalties count, prompt included. -1: all.
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  float temperature = 0.8F;  ///< 0: always the likeliest token.
  int64_t top_k = 40;        ///< 0: no limit.
  float top_p = 0.95F;
  float min_p = 0.05F;
  uint64_t seed = 0;

  /// Fails, naming the option, unless all are in range.
  void validate(int64_t vocabulary) const;
};

/// Picks next tokens. Its draw depends only on the seed and the position, never on what it was asked before.
class Sampler {
 public:
  /// The token to follow `tokens`. Changes `logits`.
  Token sample(const SamplingOptions& options, std::span<const Token> tokens, std::span<float> logits);

 private:
  struct Candidate {
    float value;  ///< A logit at first, then a weight in proportion to its probability.
    Token token;
  };

  void penalize(const SamplingOptions& options, std::span<const Token> tokens, std::span<float> logits);
  void gather(int64_t top_k, std::span<const float> logits);
  void keep_nucleus(float top_p);
  double total() const;

  // Kept between calls so that sampling does not allocate.
  std::vector<Token> recent_;
  std::vector<Candidate> candidates_;
};

}  // namespace inferrel

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/error.h"
#include "engine/constraint.h"

namespace inferrel {

/// "Don't repeat yourself": lowers each token that would lengthen a repeat, by multiplier * base^(length - allowed).
struct DryPenalty {
  float multiplier = 0;
  float base = 1.75F;
  int64_t allowed_length = 2;
  int64_t window = 64;            ///< How many of the latest tokens are searched. -1: all.
  std::vector<Token> breakers{};  ///< In order. No repeat reaches back over one, and none is lowered.

  bool is_on() const { return multiplier != 0 && base >= 1 && window != 0; }
};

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
  DryPenalty dry{};               ///< It follows the other penalties.
  bool temperature_last = false;  ///< After top-p and min-p, as in llama.cpp.

  bool has_penalty() const;
  /// Fails, naming the option, unless all are in range.
  void validate(int64_t vocabulary) const;
  /// How many of the largest logits are enough to sample from. 0: it takes all.
  int64_t shortlist() const;
};

/// A model gave NaN or infinity.
class NotFinite : public Error {
 public:
  NotFinite() : Error("the model's logits are not finite; its weights may be damaged") {}
};

/// A request's own constraint or biases leave no token, or are too costly to follow.
class ImpossibleAnswer : public Error {
 public:
  using Error::Error;
};

struct Candidate {
  float value;  ///< A logit, or later a weight in proportion to its probability.
  Token token;
};

/// Fills `best` with the `count` largest logits that are not -inf, largest first and ties by id. With a count of 0, it
/// gets all of them in the order of their ids. Throws NotFinite.
void largest_logits(std::span<const float> logits, int64_t count, std::vector<Candidate>& best);

/// Picks next tokens. Its draw depends only on the seed and the position, never on what it was asked before.
class Sampler {
 public:
  /// The token to follow `tokens`, drawn as if those that `constraint` forbids had logits of -inf. Changes `logits`.
  Token sample(const SamplingOptions& options, std::span<const Token> tokens, std::span<float> logits,
               Constraint* constraint = nullptr);
  /// The same token, from at least options.shortlist() of the largest logits and their ids.
  Token sample_shortlist(const SamplingOptions& options, int64_t position, std::span<const float> logits,
                         std::span<const Token> ids);

 private:
  void penalize(const SamplingOptions& options, std::span<const Token> tokens, std::span<float> logits);
  void penalize_repeats(const DryPenalty& dry, std::span<const Token> tokens, std::span<float> logits);
  void gather_allowed(const SamplingOptions& options, int64_t wanted, std::span<float> logits, Constraint& constraint);
  Token draw_until_allowed(const SamplingOptions& options, int64_t position, std::span<float> logits,
                           Constraint& constraint);
  void weigh(const SamplingOptions& options);
  void keep_nucleus(float top_p);
  double total() const;
  Token draw(uint64_t seed, int64_t position) const;

  // Kept between calls so that sampling does not allocate.
  std::vector<Token> recent_;
  std::vector<Candidate> candidates_;
  std::vector<Candidate> untested_;
};

}  // namespace inferrel

#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <vector>

#include "engine/constraint.h"
#include "engine/logprobs.h"
#include "engine/sampler.h"

namespace inferrel {

/// Callbacks run inside Context::step, so they must not wait. An exception from one ends that sequence alone. They
/// are destroyed once on_finish has returned.
struct Request {
  std::vector<Token> prompt;
  std::vector<Token> source{};  ///< The encoder's input, for a model that has one.
  int64_t max_tokens = std::numeric_limits<int64_t>::max();
  SamplingOptions sampling{};
  std::vector<Token> end_tokens{};
  std::shared_ptr<Constraint> constraint{};  ///< Of this request alone.
  /// If false, it takes nothing from earlier requests and leaves nothing for later ones.
  bool use_cache = true;
  bool cache_answer = true;  ///< If false, it leaves only its prompt.
  /// Lengths of the prompt's starts that later prompts are likely to share, such as those before each turn. Models
  /// with windows or recurrent states can resume only from such places.
  std::vector<int64_t> checkpoints{};

  /// Given each new token but an end token. False stops the sequence.
  std::function<bool(Token)> on_token{};
  /// Given the logits that follow each token, from position `first_logits` on.
  std::function<void(int64_t position, std::span<const float> logits)> on_logits{};
  int64_t first_logits = 0;
  /// Given each new token's score, an end token's too, just before on_token. The position is the token's own.
  std::function<void(int64_t position, const TokenLogprobs&)> on_logprobs{};
  int64_t top_logprobs = 0;
  bool prompt_logprobs = false;  ///< on_logprobs first gets the prompt's tokens, but for the one at position 0.
  /// Called exactly once, however the sequence ends.
  std::function<void()> on_finish{};
};

}  // namespace inferrel

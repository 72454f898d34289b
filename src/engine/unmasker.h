#pragma once

#include "engine/model.h"
#include "engine/request.h"

namespace inferrel {

struct UnmaskingOptions {
  int64_t steps = 0;          ///< Passes over the text, for the whole answer. 0: one for each token.
  int64_t block_length = 32;  ///< Each run of this many tokens is finished before the next is begun.
  std::function<bool()> is_cancelled{};
};

/// Writes text with a diffusion model. The answer starts as `max_tokens` masks. Each step reads the whole text, samples
/// a token for every mask of the current block, and keeps the likeliest few. One thread at a time may use it.
class Unmasker {
 public:
  struct Outcome {
    int64_t tokens = 0;
    int64_t steps = 0;
    bool is_cut_short = false;  ///< No end token or callback stopped it.
  };

  /// The model must outlive it.
  explicit Unmasker(const Model& model);

  /// The model's rows for the last `outputs` places of a text. They last until the next call.
  Rows logits(std::span<const Token> tokens, int64_t outputs);

  /// `on_token` gets each token once all before it are settled. The cache, log-probabilities and `on_logits` do not
  /// apply, and a constraint is refused.
  Outcome generate(const Request& request, const UnmaskingOptions& options);

 private:
  /// Fills `count` of the `masked` places of `text`, and takes them off that list.
  void fill_likeliest(std::vector<Token>& text, std::vector<int64_t>& masked, int64_t count,
                      const SamplingOptions& sampling);
  Token mask() const;

  const Model& model_;
  std::unique_ptr<Executor> executor_;
  Sampler sampler_;
};

}  // namespace inferrel

#include "engine/logprobs.h"

#include <algorithm>
#include <cmath>

#include "engine/sampler.h"

namespace inferrel {

TokenLogprobs logprobs_of(std::span<const float> logits, Token token, int64_t top) {
  std::vector<Candidate> best;
  largest_logits(logits, std::max<int64_t>(top, 1), best);
  if (best.empty()) throw NotFinite();
  // A million terms this small would not change the sum's sixth digit.
  constexpr float kNegligible = -28;
  double sum = 0;
  for (const float logit : logits) {
    if (logit - best[0].value > kNegligible) sum += std::exp(logit - best[0].value);
  }
  const double offset = best[0].value + std::log(sum);
  TokenLogprobs result{token, logits[token] - offset};
  best.resize(std::min<size_t>(best.size(), top));
  for (const Candidate& candidate : best) result.top.push_back({candidate.token, candidate.value - offset});
  return result;
}

}  // namespace inferrel

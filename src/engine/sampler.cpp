#include "engine/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace inferrel {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Ties go to the lower id, so that the order is total.
constexpr auto kLikelier = [](const auto& a, const auto& b) {
  return a.value > b.value || (a.value == b.value && a.token < b.token);
};

/// The output function of SplitMix64.
uint64_t scrambled(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

/// In [0, 1).
double draw(uint64_t seed, uint64_t position) {
  return static_cast<double>(scrambled(scrambled(seed) + (position + 1) * 0x9E3779B97F4A7C15) >> 11) * 0x1p-53;
}

void check(bool in_range, std::string_view name, double value, std::string_view range) {
  if (!in_range || std::isinf(value)) fail("{} is {:g}; give {}", name, value, range);
}

}  // namespace

void SamplingOptions::validate(int64_t vocabulary) const {
  check(temperature >= 0, "the temperature", temperature, "0 or more");
  check(top_k >= 0, "top-k", static_cast<double>(top_k), "a count, or 0 for no limit");
  check(top_p >= 0 && top_p <= 1, "top-p", top_p, "a share from 0 to 1");
  check(min_p >= 0 && min_p <= 1, "min-p", min_p, "a share from 0 to 1");
  check(repeat_penalty > 0, "the repeat penalty", repeat_penalty, "more than 0, or 1 for none");
  check(!std::isnan(presence_penalty), "the presence penalty", presence_penalty, "a finite number");
  check(!std::isnan(frequency_penalty), "the frequency penalty", frequency_penalty, "a finite number");
  check(penalty_window >= -1, "the penalties' window", static_cast<double>(penalty_window), "a count, or -1 for all");
  for (const auto& [token, bias] : logit_bias) {
    check(token >= 0 && token < vocabulary, "a logit bias's token", token, str("an id below {}", vocabulary));
    check(bias < kInfinity, "a logit bias", std::max(bias, 0.0F), "a number, or -inf to forbid the token");
  }
}

void Sampler::penalize(const SamplingOptions& options, std::span<const Token> tokens, std::span<float> logits) {
  if (options.repeat_penalty == 1 && options.presence_penalty == 0 && options.frequency_penalty == 0) return;
  if (options.penalty_window >= 0) tokens = tokens.last(std::min<size_t>(tokens.size(), options.penalty_window));
  recent_.reserve(std::bit_ceil(std::max<size_t>(tokens.size(), 64)));  // else assign would grow it for each token
  recent_.assign(tokens.begin(), tokens.end());
  std::ranges::sort(recent_);
  for (auto run = recent_.begin(); run != recent_.end();) {
    const auto end = std::upper_bound(run, recent_.end(), *run);
    float& logit = logits[*run];
    logit = logit > 0 ? logit / options.repeat_penalty : logit * options.repeat_penalty;
    logit -= options.presence_penalty + options.frequency_penalty * static_cast<float>(end - run);
    run = end;
  }
}

void Sampler::gather(int64_t top_k, std::span<const float> logits) {
  const size_t wanted = top_k == 0 ? logits.size() : std::min<size_t>(top_k, logits.size());
  const auto keep_best = [&] {
    std::nth_element(candidates_.begin(), candidates_.begin() + (wanted - 1), candidates_.end(), kLikelier);
    candidates_.resize(wanted);
    return candidates_.back().value;
  };
  candidates_.clear();
  float floor = -kInfinity;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    // Nearly all tokens stop here, and NaN does not.
    if (logits[token] <= floor) continue;
    if (!std::isfinite(logits[token])) fail("the model's logits are not finite; its weights may be damaged");
    candidates_.push_back({logits[token], token});
    if (candidates_.size() == 2 * wanted) floor = keep_best();
  }
  if (candidates_.empty()) fail("every token is forbidden; remove some logit biases");
  if (candidates_.size() > wanted) keep_best();
}

double Sampler::total() const {
  double sum = 0;
  for (const Candidate& candidate : candidates_) sum += candidate.value;
  return sum;
}

void Sampler::keep_nucleus(float top_p) {
  const double all = total();
  // Weights under this cannot reach the nucleus even together, which spares sorting most of the vocabulary.
  const double negligible = std::min(1.0, (1 - top_p) * all / static_cast<double>(candidates_.size()));
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.value < negligible; });
  std::ranges::sort(candidates_, kLikelier);
  size_t count = 1;
  for (double sum = candidates_[0].value; count < candidates_.size() && sum < top_p * all;)
    sum += candidates_[count++].value;
  candidates_.resize(count);
}

Token Sampler::sample(const SamplingOptions& options, std::span<const Token> tokens, std::span<float> logits) {
  for (const auto& [token, bias] : options.logit_bias) logits[token] += bias;
  penalize(options, tokens, logits);
  gather(options.temperature == 0 ? 1 : options.top_k, logits);
  if (candidates_.size() == 1) return candidates_[0].token;

  const float largest = std::ranges::min(candidates_, kLikelier).value;
  for (Candidate& candidate : candidates_)
    candidate.value = std::exp((candidate.value - largest) / options.temperature);
  if (options.top_p < 1) keep_nucleus(options.top_p);
  std::erase_if(candidates_,
                [&](const Candidate& candidate) { return candidate.value < options.min_p || candidate.value == 0; });

  double left = draw(options.seed, tokens.size()) * total();
  for (const Candidate& candidate : candidates_) {
    left -= candidate.value;
    if (left < 0) return candidate.token;
  }
  return candidates_.back().token;
}

}  // namespace inferrel

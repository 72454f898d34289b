#include "engine/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace inferrel {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Ties go to the lower id, so that the order is total.
constexpr auto kLikelier = [](const auto& a, const auto& b) {
  return a.value > b.value || (a.value == b.value && a.token < b.token);
};

/// Puts weights in kLikelier's order. A whole vocabulary comes in the order of its ids, so a stable sort by the
/// weights' bits will do, and that takes linear time.
void sort_weights(std::vector<Candidate>& weights, std::vector<Candidate>& spare) {
  constexpr int kDigitBits = 11;
  constexpr uint32_t kDigits = 1 << kDigitBits;
  if (weights.size() < kDigits || !std::ranges::is_sorted(weights, {}, &Candidate::token)) {
    std::ranges::sort(weights, kLikelier);
    return;
  }
  spare.resize(weights.size());
  for (int shift = 0; shift < 32; shift += kDigitBits) {
    const auto digit = [&](const Candidate& each) { return (~std::bit_cast<uint32_t>(each.value) >> shift) % kDigits; };
    std::array<uint32_t, kDigits> places{};
    for (const Candidate& each : weights) ++places[digit(each)];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0U);
    for (const Candidate& each : weights) spare[places[digit(each)]++] = each;
    weights.swap(spare);
  }
}

/// The output function of SplitMix64.
uint64_t scrambled(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

/// In [0, 1).
double uniform(uint64_t seed, uint64_t position) {
  return static_cast<double>(scrambled(scrambled(seed) + (position + 1) * 0x9E3779B97F4A7C15) >> 11) * 0x1p-53;
}

void check(bool in_range, std::string_view name, double value, std::string_view range) {
  if (!in_range || std::isinf(value)) fail("{} is {:g}; give {}", name, value, range);
}

/// Of a repeat that DRY allows, and of the part beyond that for which its penalty still grows.
constexpr int64_t kLongestRepeat = 64;

/// A `window` of -1 is all of them.
std::span<const Token> latest(std::span<const Token> tokens, int64_t window) {
  return window < 0 ? tokens : tokens.last(std::min<size_t>(tokens.size(), window));
}

/// 0: all.
int64_t tokens_considered(const SamplingOptions& options) { return options.temperature == 0 ? 1 : options.top_k; }

/// As top-p and min-p see it.
float weight_of(float logit, float largest, const SamplingOptions& options) {
  return std::exp((logit - largest) / (options.temperature_last ? 1 : options.temperature));
}

bool allows(Constraint& constraint, Token token, std::span<float> logits) try {
  return constraint.allows(token, logits);
} catch (const Error& error) {
  throw ImpossibleAnswer(error.what());
}

/// Whether the tokens left after top-p and min-p are sure to be the same, whichever less likely ones are allowed too.
/// The weights of `allowed` add up to `sum`; those of the others to `rest` at most, and none passes `next`.
bool is_settled(const SamplingOptions& options, std::span<const Candidate> allowed, double sum, float next,
                double rest) {
  const auto survives = [&](float weight) { return weight >= options.min_p && weight > 0; };
  if (options.top_p >= 1) return !survives(next);
  const double least = options.top_p * sum;
  const double most = options.top_p * (sum + rest);
  if (sum < most && survives(next)) return false;
  double before = 1;
  for (const Candidate& candidate : allowed.subspan(1)) {
    const float weight = weight_of(candidate.value, allowed[0].value, options);
    if (before >= most || !survives(weight)) break;
    if (before >= least) return false;
    before += weight;
  }
  return true;
}

}  // namespace

bool SamplingOptions::has_penalty() const {
  return penalty_window != 0 && (repeat_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0);
}

void SamplingOptions::validate(int64_t vocabulary) const {
  check(temperature >= 0, "the temperature", temperature, "0 or more");
  check(top_k >= 0, "top-k", static_cast<double>(top_k), "a count, or 0 for no limit");
  check(top_p >= 0 && top_p <= 1, "top-p", top_p, "a share from 0 to 1");
  check(min_p >= 0 && min_p <= 1, "min-p", min_p, "a share from 0 to 1");
  check(repeat_penalty > 0, "the repeat penalty", repeat_penalty, "more than 0, or 1 for none");
  check(!std::isnan(presence_penalty), "the presence penalty", presence_penalty, "a finite number");
  check(!std::isnan(frequency_penalty), "the frequency penalty", frequency_penalty, "a finite number");
  check(penalty_window >= -1, "the penalties' window", static_cast<double>(penalty_window), "a count, or -1 for all");
  check(dry.multiplier >= 0, "DRY's multiplier", dry.multiplier, "0 or more");
  check(dry.base >= 0, "DRY's base", dry.base, "1 or more");
  check(dry.allowed_length >= 0 && dry.allowed_length <= kLongestRepeat, "DRY's allowed length",
        static_cast<double>(dry.allowed_length), str("0 to {}", kLongestRepeat));
  check(dry.window >= -1, "DRY's window", static_cast<double>(dry.window), "a count, or -1 for all");
  for (const auto& [token, bias] : logit_bias) {
    check(token >= 0 && token < vocabulary, "a logit bias's token", token, str("an id below {}", vocabulary));
    check(bias < kInfinity, "a logit bias", std::max(bias, 0.0F), "a number, or -inf to forbid the token");
  }
}

int64_t SamplingOptions::shortlist() const {
  constexpr int64_t kLongest = 64;
  // Each token that a bias lowers can make way for one more.
  const int64_t considered = std::min(tokens_considered(*this), kLongest + 1);
  const int64_t count = considered + std::ssize(logit_bias);
  if (considered == 0 || count > kLongest || has_penalty() || dry.is_on()) return 0;
  return std::ranges::all_of(logit_bias, [](const auto& entry) { return entry.second <= 0; }) ? count : 0;
}

void largest_logits(std::span<const float> logits, int64_t count, std::vector<Candidate>& best) {
  const size_t wanted = count == 0 ? logits.size() : std::min<size_t>(count, logits.size());
  float floor = -kInfinity;
  const auto keep_best = [&] {
    std::nth_element(best.begin(), best.begin() + (wanted - 1), best.end(), kLikelier);
    best.resize(wanted);
    floor = best.back().value;
  };
  const auto offer = [&](size_t begin, size_t end) {
    for (size_t token = begin; token < end; ++token) {
      if (logits[token] <= floor) continue;  // NaN goes on
      if (!std::isfinite(logits[token])) throw NotFinite();
      best.push_back({logits[token], static_cast<Token>(token)});
      if (best.size() == 2 * wanted) keep_best();
    }
  };
  best.clear();
  // Nearly all runs have nothing over the floor, and the compiler makes vectors of this test.
  constexpr size_t kRun = 32;
  size_t first = 0;
  for (; first + kRun <= logits.size(); first += kRun) {
    const float* run = logits.data() + first;
    int under = 0;
    for (size_t index = 0; index < kRun; ++index) under += run[index] <= floor ? 1 : 0;
    if (under != kRun) offer(first, first + kRun);
  }
  offer(first, logits.size());
  if (best.size() > wanted) keep_best();
  if (count != 0) std::ranges::sort(best, kLikelier);
}

void Sampler::penalize(const SamplingOptions& options, std::span<const Token> tokens, std::span<float> logits) {
  if (!options.has_penalty()) return;
  tokens = latest(tokens, options.penalty_window);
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

void Sampler::penalize_repeats(const DryPenalty& dry, std::span<const Token> tokens, std::span<float> logits) {
  if (!dry.is_on()) return;
  tokens = latest(tokens, dry.window);
  const auto breaks = [&](Token token) { return std::ranges::binary_search(dry.breakers, token); };
  const auto end = latest(tokens, dry.allowed_length + kLongestRepeat);
  const auto unbroken = std::find_if(end.rbegin(), end.rend(), breaks);
  candidates_.clear();
  for (auto next = tokens.rbegin(); tokens.rend() - next > 1; ++next) {
    const int64_t length = std::mismatch(end.rbegin(), unbroken, next + 1, tokens.rend()).first - end.rbegin();
    if (length >= dry.allowed_length && !breaks(*next)) candidates_.push_back({static_cast<float>(length), *next});
  }
  // A token that follows several repeats pays for the longest.
  std::ranges::sort(candidates_, {}, [](const Candidate& each) { return std::pair(each.token, -each.value); });
  candidates_.erase(std::ranges::unique(candidates_, {}, &Candidate::token).begin(), candidates_.end());
  for (const auto [length, token] : candidates_) {
    const float excess = length - static_cast<float>(dry.allowed_length);
    logits[token] -= std::min(dry.multiplier * std::pow(dry.base, excess), 1e30F);
  }
}

/// Takes allowed tokens from the likeliest down, until it has `wanted` or more of them could change nothing.
void Sampler::gather_allowed(const SamplingOptions& options, int64_t wanted, std::span<float> logits,
                             Constraint& constraint) {
  constexpr int64_t kFirstList = 64;
  candidates_.clear();
  double sum = 0;
  double untested = kInfinity;  // their weight, at most
  for (int64_t listed = std::min(2 * wanted, kFirstList);; listed *= 8) {
    largest_logits(logits, listed, untested_);
    for (const auto [logit, token] : std::span(untested_).subspan(candidates_.size())) {
      if (logits[token] == -kInfinity) continue;
      const float weight = candidates_.empty() ? 1 : weight_of(logit, candidates_[0].value, options);
      const double rest = std::min(untested, static_cast<double>(wanted - std::ssize(candidates_)) * weight);
      if (!candidates_.empty() && is_settled(options, candidates_, sum, weight, rest)) return;
      untested -= weight;
      if (!allows(constraint, token, logits)) {
        logits[token] = -kInfinity;
        continue;
      }
      candidates_.push_back({logit, token});
      sum += weight;
      if (std::ssize(candidates_) == wanted) return;
      if (candidates_.size() == 1 && wanted > kFirstList && options.top_p < 1) {
        untested = -1;
        for (const float other : logits) untested += weight_of(other, logit, options);
      }
    }
    if (std::ssize(untested_) < listed) return;
  }
}

/// With nothing cut off, drawing again after each refusal gives the same distribution, and asks about far fewer tokens.
Token Sampler::draw_until_allowed(const SamplingOptions& options, int64_t position, std::span<float> logits,
                                  Constraint& constraint) {
  gather_allowed(options, 1, logits, constraint);  // so that the weights are relative to an allowed token's
  largest_logits(logits, 0, candidates_);
  weigh(options);
  for (uint64_t seed = options.seed;; seed = scrambled(seed + 1)) {
    const Token token = draw(seed, position);
    if (allows(constraint, token, logits)) return token;
    logits[token] = -kInfinity;
    std::erase_if(candidates_, [&](const Candidate& candidate) { return logits[candidate.token] == -kInfinity; });
  }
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
  sort_weights(candidates_, untested_);
  size_t count = 1;
  for (double sum = candidates_[0].value; count < candidates_.size() && sum < top_p * all;)
    sum += candidates_[count++].value;
  candidates_.resize(count);
}

/// Turns logits into weights, and drops what top-p and min-p cut off. What is left has one order, however it was found.
void Sampler::weigh(const SamplingOptions& options) {
  if (candidates_.empty())
    throw ImpossibleAnswer("every token is forbidden; remove some logit biases, or loosen the constraint");
  if (candidates_.size() == 1) return;
  const float largest = std::ranges::min(candidates_, kLikelier).value;
  for (Candidate& candidate : candidates_) candidate.value = weight_of(candidate.value, largest, options);
  if (options.top_p < 1) keep_nucleus(options.top_p);
  std::erase_if(candidates_,
                [&](const Candidate& candidate) { return candidate.value < options.min_p || candidate.value == 0; });
  if (options.min_p > 0 && options.top_p >= 1) sort_weights(candidates_, untested_);
  if (!options.temperature_last) return;
  for (Candidate& candidate : candidates_) candidate.value = std::pow(candidate.value, 1 / options.temperature);
}

Token Sampler::draw(uint64_t seed, int64_t position) const {
  double left = uniform(seed, position) * total();
  for (const Candidate& candidate : candidates_) {
    left -= candidate.value;
    if (left < 0) return candidate.token;
  }
  return candidates_.back().token;
}

Token Sampler::sample(const SamplingOptions& options, std::span<const Token> tokens, std::span<float> logits,
                      Constraint* constraint) {
  for (const auto& [token, bias] : options.logit_bias) logits[token] += bias;
  penalize(options, tokens, logits);
  penalize_repeats(options.dry, tokens, logits);
  const int64_t wanted = std::min(tokens_considered(options), std::ssize(logits));
  if (!constraint) {
    largest_logits(logits, wanted, candidates_);
  } else if (wanted == 0 && options.top_p >= 1 && options.min_p == 0) {
    return draw_until_allowed(options, std::ssize(tokens), logits, *constraint);
  } else {
    gather_allowed(options, wanted == 0 ? std::ssize(logits) : wanted, logits, *constraint);
  }
  weigh(options);
  return draw(options.seed, std::ssize(tokens));
}

Token Sampler::sample_shortlist(const SamplingOptions& options, int64_t position, std::span<const float> logits,
                                std::span<const Token> ids) {
  candidates_.clear();
  for (size_t index = 0; index < std::min<size_t>(logits.size(), options.shortlist()); ++index) {
    const auto bias = options.logit_bias.find(ids[index]);
    const float logit = bias == options.logit_bias.end() ? logits[index] : logits[index] + bias->second;
    if (logit == -kInfinity) continue;
    if (!std::isfinite(logit)) throw NotFinite();
    candidates_.push_back({logit, ids[index]});
  }
  if (!options.logit_bias.empty()) std::ranges::sort(candidates_, kLikelier);
  candidates_.resize(std::min<size_t>(candidates_.size(), tokens_considered(options)));
  weigh(options);
  return draw(options.seed, position);
}

}  // namespace inferrel

#include "engine/sampler.h"

#include <numeric>
#include <set>

#include "support/errors.h"
#include "support/random.h"

namespace inferrel {
namespace {

const SamplingOptions kPlain{.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0};
const std::vector<Token> kHistory{3, 8, 8, 8, 1, 20, 21, 8, 22, 5};

SamplingOptions with(const std::function<void(SamplingOptions&)>& change) {
  SamplingOptions options = kPlain;
  change(options);
  return options;
}

Token sample(const SamplingOptions& options, Floats logits) { return Sampler().sample(options, kHistory, logits); }

/// Each token's probability, by the definitions.
Row expected_shares(const SamplingOptions& options, const Floats& logits) {
  Row shares(logits.begin(), logits.end());
  for (const auto& [token, bias] : options.logit_bias) shares[token] += bias;
  const auto recent = options.penalty_window < 0
                          ? kHistory.begin()
                          : kHistory.end() - std::min(options.penalty_window, std::ssize(kHistory));
  for (Token token = 0; token < std::ssize(shares); ++token) {
    double& logit = shares[token];
    if (const auto count = static_cast<double>(std::count(recent, kHistory.end(), token)); count > 0) {
      logit = logit > 0 ? logit / options.repeat_penalty : logit * options.repeat_penalty;
      logit -= options.presence_penalty + count * options.frequency_penalty;
    }
    logit = std::exp(logit / (options.temperature_last ? 1 : options.temperature));
  }
  std::vector<size_t> order(shares.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return shares[a] > shares[b]; });
  const auto normalise = [&] {
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    for (double& share : shares) share /= total;
  };
  for (size_t rank = options.top_k; options.top_k > 0 && rank < order.size(); ++rank) shares[order[rank]] = 0;
  normalise();
  double before = shares[order[0]];
  for (size_t rank = 1; rank < order.size(); ++rank) {
    double& share = shares[order[rank]];
    const bool kept = before < options.top_p && share >= options.min_p * shares[order[0]];
    before += share;
    if (!kept) share = 0;
  }
  for (double& share : shares) share = std::pow(share, options.temperature_last ? 1 / options.temperature : 1);
  normalise();
  return shares;
}

void expect_distribution(SamplingOptions options) {
  constexpr int kDraws = 20000;
  const Floats logits = Random().floats(30, 2);
  const Row shares = expected_shares(options, logits);
  Sampler sampler;
  std::vector<int> counts(logits.size());
  for (options.seed = 0; options.seed < kDraws; ++options.seed) {
    Floats copy = logits;
    ++counts.at(sampler.sample(options, kHistory, copy));
  }
  for (size_t token = 0; token < counts.size(); ++token) {
    const double mean = kDraws * shares[token];
    EXPECT_NEAR(counts[token], mean, 4.5 * std::sqrt(mean * (1 - shares[token]))) << "token " << token;
  }
}

TEST(Sampler, FollowsTheSoftmax) { expect_distribution(kPlain); }

TEST(Sampler, AppliesTheTemperature) {
  for (const float value : {0.7F, 3.0F}) expect_distribution(with([&](auto& o) { o.temperature = value; }));
}

TEST(Sampler, AppliesTopK) {
  for (const int value : {1, 4, 15, 1000}) expect_distribution(with([&](auto& o) { o.top_k = value; }));
}

TEST(Sampler, AppliesTopP) {
  for (const float value : {0.0F, 0.5F, 0.97F}) expect_distribution(with([&](auto& o) { o.top_p = value; }));
}

TEST(Sampler, AppliesMinP) {
  for (const float value : {0.3F, 1.0F}) expect_distribution(with([&](auto& o) { o.min_p = value; }));
}

TEST(Sampler, AppliesPenaltiesWithinTheirWindow) {
  expect_distribution(with([](auto& o) { o.repeat_penalty = 2; }));
  expect_distribution(with([](auto& o) { o.presence_penalty = 1; }));
  for (const int window : {-1, 0, 4}) {
    expect_distribution(with([&](auto& o) {
      o.frequency_penalty = -0.5F;
      o.penalty_window = window;
    }));
  }
}

TEST(Sampler, AppliesAllOptionsInOrder) {
  expect_distribution({{{8, 4.0F}, {2, -INFINITY}, {11, 1.0F}}, 8, 1.3F, 0.2F, 0.1F, 1.5F, 12, 0.85F, 0.1F});
}

TEST(Sampler, AppliesTheTemperatureLastIfAsked) {
  expect_distribution({.temperature = 3, .top_p = 0.8F, .temperature_last = true});
}

TEST(Sampler, LowersTokensThatWouldLengthenARepeat) {
  const auto lowered = [](const DryPenalty& dry) {
    const std::vector<Token> tokens{2, 3, 5, 1, 2, 3, 4, 2, 3, 4, 3, 0, 1, 2, 3};
    Floats logits(6);
    Sampler().sample({.dry = dry}, tokens, logits);
    return logits;
  };
  EXPECT_EQ(lowered({.multiplier = 1, .base = 3}), (Floats{0, 0, 0, 0, -3, -1}));
  EXPECT_EQ(lowered({.multiplier = 2, .base = 3, .allowed_length = 1}), (Floats{-2, 0, 0, 0, -18, -6}));
  EXPECT_EQ(lowered({.multiplier = 1, .base = 3, .window = 11}), (Floats{0, 0, 0, 0, -1, 0}));
  EXPECT_EQ(lowered({.multiplier = 1, .base = 3, .breakers = {1, 5}}), (Floats{0, 0, 0, 0, -1, 0}));
}

struct Allowing : Constraint {
  bool allows(Token token, std::span<float> /*logits*/) override {
    ++questions;
    return allowed[token];
  }
  void accept(Token /*token*/) override {}

  std::vector<bool> allowed;
  int questions = 0;
};

TEST(Sampler, OrdersAWholeVocabularyAsItDoesAShortlist) {
  Floats logits = Random().floats(6000, 2);
  for (float& logit : logits) logit = std::round(logit * 512) / 512;  // so that many tie
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SamplingOptions options{.temperature = 1, .top_k = 0, .top_p = 0.9F, .min_p = 0, .seed = seed};
    if (seed % 2 == 1) std::tie(options.top_p, options.min_p) = std::pair(1.0F, 0.001F);
    const Token whole = sample(options, logits);
    options.top_k = std::ssize(logits);
    ASSERT_EQ(whole, sample(options, logits)) << seed;
  }
}

TEST(Sampler, GivesUnderAConstraintTheTokenThatAMaskWould) {
  Random random;
  Sampler sampler;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    const auto pick = [&](auto choices) { return choices[random.between(0, std::ssize(choices) - 1)]; };
    const SamplingOptions options{.temperature = pick(std::array{0.0F, 0.5F, 2.0F}),
                                  .top_k = pick(std::array{0, 3, 40, 100}),
                                  .top_p = pick(std::array{0.0F, 0.5F, 0.95F, 1.0F}),
                                  .min_p = pick(std::array{0.0F, 0.05F, 0.5F}),
                                  .seed = seed,
                                  .temperature_last = seed % 3 == 0};
    if (options.temperature > 0 && options.top_k == 0 && options.top_p == 1 && options.min_p == 0) continue;
    Floats logits = random.floats(300, pick(std::array{1.0F, 30.0F}));
    Floats masked = logits;
    Allowing constraint;
    const int one_in = pick(std::array{1, 2, 50});
    for (size_t token = 0; token < logits.size(); ++token) {
      constraint.allowed.push_back(token == 7 || random.between(1, one_in) == 1);
      if (!constraint.allowed.back()) masked[token] = -INFINITY;
    }
    ASSERT_EQ(sampler.sample(options, kHistory, logits, &constraint), sample(options, masked)) << seed;
  }
}

TEST(Sampler, DrawsAgainUnderAConstraintWhenNothingIsCutOff) {
  constexpr int kDraws = 5000;
  Allowing constraint;
  constraint.allowed = {false, true, true, false};
  int ones = 0;
  for (SamplingOptions options = kPlain; options.seed < kDraws; ++options.seed) {
    Floats logits{3, std::log(3.0F), 0, 0.5F};
    const Token token = Sampler().sample(options, kHistory, logits, &constraint);
    ASSERT_TRUE(constraint.allowed[token]);
    ones += token == 1 ? 1 : 0;
  }
  EXPECT_NEAR(ones, 0.75 * kDraws, 4.5 * std::sqrt(kDraws * 0.75 * 0.25));
}

TEST(Sampler, AsksAConstraintLittleWhenTheModelIsSure) {
  Allowing constraint;
  constraint.allowed.assign(1000, true);
  Floats logits = Random().floats(1000);
  logits[500] = 12;
  EXPECT_EQ(Sampler().sample({}, kHistory, logits, &constraint), 500);
  EXPECT_EQ(constraint.questions, 1);
  constraint.allowed.assign(1000, false);
  for (const SamplingOptions& options : {SamplingOptions(), kPlain}) {
    EXPECT_THAT([&] { Sampler().sample(options, kHistory, logits, &constraint); }, fails_with("forbidden"));
  }
}

TEST(Sampler, BreaksTiesByTheLowerId) {
  Floats logits(1000, 1);
  logits[700] = logits[300] = 2;
  EXPECT_EQ(sample(with([](auto& o) { o.temperature = 0; }), logits), 300);
  std::set<Token> seen;
  for (SamplingOptions options = with([](auto& o) { o.top_k = 4; }); options.seed < 200; ++options.seed) {
    seen.insert(sample(options, logits));
  }
  EXPECT_EQ(seen, (std::set<Token>{0, 1, 300, 700}));
}

TEST(Sampler, DrawsBySeedAndPositionAlone) {
  Sampler used;
  Floats logits(4);
  std::map<std::pair<Token, Token>, int> successions;
  for (std::vector<Token> tokens{0}; tokens.size() <= 3200;) {
    const Token token = used.sample(kPlain, tokens, logits);
    ASSERT_EQ(token, Sampler().sample(kPlain, tokens, logits));
    ++successions[{tokens.back(), token}];
    tokens.push_back(token);
  }
  EXPECT_EQ(successions.size(), 16);
  for (const auto& [pair, count] : successions) EXPECT_NEAR(count, 200, 65);
}

TEST(Sampler, TakesExtremeLogitsAndTemperatures) {
  Floats logits(30, -3e38F);
  logits[17] = 3e38F;
  for (const float value : {1e-40F, 1.0F, 1e30F})
    EXPECT_EQ(sample(with([&](auto& o) { o.temperature = value; }), logits), 17);
}

TEST(Sampler, RefusesLogitsThatAreNotFinite) {
  for (const float temperature : {0.0F, 1.0F}) {
    const SamplingOptions options{.temperature = temperature};
    for (const float bad : {NAN, INFINITY}) {
      Floats logits = Random().floats(500);
      logits[499] = bad;
      EXPECT_THAT([&] { sample(options, logits); }, fails_with("not finite"));
    }
    EXPECT_THAT([&] { sample(options, Floats(30, -INFINITY)); }, fails_with("forbidden"));
  }
}

TEST(Sampler, NamesAnOptionOutOfRange) {
  const std::vector<std::pair<SamplingOptions, std::string>> cases{{{.temperature = -1}, "temperature"},
                                                                   {{.temperature = NAN}, "temperature"},
                                                                   {{.temperature = INFINITY}, "temperature"},
                                                                   {{.top_k = -1}, "top-k"},
                                                                   {{.top_p = 1.5F}, "top-p"},
                                                                   {{.min_p = -0.5F}, "min-p"},
                                                                   {{.repeat_penalty = 0}, "repeat"},
                                                                   {{.presence_penalty = NAN}, "presence"},
                                                                   {{.frequency_penalty = -INFINITY}, "frequency"},
                                                                   {{.penalty_window = -2}, "window"},
                                                                   {{.logit_bias = {{30, 1.0F}}}, "below 30"},
                                                                   {{.logit_bias = {{3, INFINITY}}}, "bias"},
                                                                   {{.logit_bias = {{3, NAN}}}, "bias"}};
  for (const auto& each : cases) EXPECT_THAT([&] { each.first.validate(30); }, fails_with(each.second));
  EXPECT_NO_THROW((SamplingOptions{.logit_bias = {{29, -INFINITY}}}.validate(30)));
}

}  // namespace
}  // namespace inferrel

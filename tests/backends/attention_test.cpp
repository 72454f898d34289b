#include <complex>

#include "backends/check.h"

namespace inferrel {
namespace {

using op::Attention;

Attention heads(int64_t count, int64_t kv_count, int64_t key_width, int64_t value_width) {
  return {count, kv_count, key_width, value_width, 1 / std::sqrt(static_cast<float>(key_width))};
}

int64_t query_columns(const Attention& a) { return a.heads * a.key_width; }
int64_t key_columns(const Attention& a) { return a.kv_heads * a.key_width; }
int64_t value_columns(const Attention& a) { return a.kv_heads * a.value_width; }

/// Each row of `memory` holds keys, then values.
Table attended(const Attention& a, const Table& queries, const Table& memory) {
  Table result(queries.size(), Row(a.heads * a.value_width));
  const int64_t reach = std::ssize(a.distance_bias) / a.heads / 2;
  for (int64_t row = 0; row < std::ssize(queries); ++row) {
    const int64_t first = a.window ? std::max<int64_t>(0, row - a.window + 1) : a.chunk ? row - row % a.chunk : 0;
    const int64_t end = std::min(std::ssize(memory), a.causal ? row + 1 : a.window ? row + a.window : INT64_MAX);
    for (int64_t head = 0; head < a.heads; ++head) {
      const int64_t kv_head = head / (a.heads / a.kv_heads);
      const double* query = &queries[row][head * a.key_width];
      Row scores;
      for (int64_t other = first; other < end; ++other) {
        const double* key = &memory[other][kv_head * a.key_width];
        double sum = 0;
        for (int64_t i = 0; i < a.key_width; ++i) sum += query[i] * key[i];
        const int64_t place = head * (2 * reach + 1) + reach + std::clamp(other - row, -reach, reach);
        double score = a.soft_cap == 0 ? sum * a.scale : a.soft_cap * std::tanh(sum * a.scale / a.soft_cap);
        if (!a.slopes.empty()) score -= a.slopes[head] * static_cast<double>(std::abs(other - row));
        scores.push_back(score + (a.distance_bias.empty() ? 0 : a.distance_bias[place]));
      }
      if (!a.sinks.empty()) scores.push_back(a.sinks[head]);
      const Row shares = softmax(scores);
      double* out = &result[row][head * a.value_width];
      for (int64_t other = first; other < end; ++other) {
        const double* value = &memory[other][key_columns(a) + kv_head * a.value_width];
        const double share = shares[other - first];
        for (int64_t i = 0; i < a.value_width; ++i) out[i] += share * value[i];
      }
    }
  }
  return result;
}

int history(Value x, const Attention& a) {
  return x.builder->state(
      {"kv", StateSpec::history, a.kv_heads, a.key_width, a.value_width, std::max(a.window, a.chunk)});
}

/// Causal attention keeps a state, and the other kind does not. The graph scales keys and values up by `boost` and
/// undoes that afterwards.
Case self_attention(const Attention& a, std::vector<int64_t> lengths, double boost = 1) {
  const int64_t keys = query_columns(a);
  const int64_t values = keys + key_columns(a);
  const int64_t width = values + value_columns(a);
  const auto graph = [=](Value x) {
    Attention options = a;
    options.scale /= static_cast<float>(boost);
    if (a.causal) options.state = history(x, a);
    return attend(options, slice(x, 0, keys), slice(x, keys, values - keys) * boost,
                  slice(x, values, width - values) * boost) *
           (1 / boost);
  };
  return {.width = width,
          .graph = graph,
          .reference = [=](const Table& x) { return attended(a, x, columns(x, keys, width - keys)); },
          .lengths = std::move(lengths),
          .input = exact_input,
          .looks_ahead = !a.causal};
}

void round_as_cached(std::span<double> head, bool eight_bits) {
  for (size_t first = 0; first < head.size(); first += 32) {
    const std::span<double> run = head.subspan(first, std::min<size_t>(32, head.size() - first));
    float largest = 0;
    for (const double value : run) largest = std::max(largest, std::abs(static_cast<float>(value)));
    for (double& value : run) {
      const double step = std::ldexp(1.0, std::max(std::ilogb(value), -14) - 10);
      value = eight_bits ? std::nearbyint(static_cast<float>(value) * (127 / largest)) * (largest / 127)
                         : std::nearbyint(value / step) * step;
    }
  }
}

TEST(Attention, TakesHeadsOfAnyWidth) {
  for (const Shape& widths : {Shape{8, 8}, {20, 36}, {64, 64}, {80, 48}, {192, 128}, {320, 320}}) {
    Case test = self_attention(heads(2, 1, widths[0], widths[1]), {5, 1, 67});
    check(test);
    test.precision = Precision::f32;
    test.input = nullptr;
    check(test);
  }
}

TEST(Attention, SharesKeysWithinAGroup) {
  for (const Shape& counts : {Shape{3, 3}, {6, 2}, {7, 1}})
    check(self_attention(heads(counts[0], counts[1], 8, 12), {4, 131, 64}));
  check(self_attention(heads(100, 1, 8, 8), {3, 9}));
}

TEST(Attention, JoinsSpansToTheSameBitsOnAnyThreads) {
  for (const int64_t window : {0, 70}) {
    Attention a = heads(2, 1, 8, 8);
    a.window = window;
    a.sinks = {-1, 6};
    check(self_attention(a, {1040, 3}));
  }
}

TEST(Attention, KeepsKeysAndValuesInEightBits) {
  for (const auto& [keys, values] : {std::pair(true, true), {true, false}, {false, true}}) {
    for (const Shape& widths : {Shape{64, 64}, {40, 72}}) {
      const Attention a = heads(2, 1, widths[0], widths[1]);
      Case test = self_attention(a, {5, 70});
      test.graph = [=, plain = test.graph](Value x) {
        const Value result = plain(x);
        StateSpec& state = x.builder->network().states.back();
        state.key_type = keys ? CacheType::q8_0 : CacheType::usual;
        state.value_type = values ? CacheType::q8_0 : CacheType::usual;
        return result;
      };
      // Q8_0's rounding, and that of F16 for the other of the two, of values that neither holds exactly.
      test.input = nullptr;
      test.reference = [=](const Table& x) {
        Table memory = columns(x, query_columns(a), key_columns(a) + value_columns(a));
        for (Row& row : memory) {
          round_as_cached(std::span(row).first(a.key_width), keys);
          round_as_cached(std::span(row).last(a.value_width), values);
        }
        return attended(a, x, memory);
      };
      check(test);
    }
  }
}

/// In 16-bit integers where those are faster. A result may move as far as F16's rounding of a value would move it.
Case rounded(Attention a, std::vector<int64_t> lengths, double boost = 1) {
  a.rounds = true;
  Case test = self_attention(a, std::move(lengths), boost);
  test.input = nullptr;
  test.slack = [=](const Table& x) { return Table(x.size(), Row(a.heads * a.value_width, 0x1p-10)); };
  return test;
}

TEST(Attention, RoundsHeadsOfAnyWidthAndSize) {
  for (const Shape& widths : {Shape{2, 1}, {7, 8}, {20, 37}, {64, 64}, {80, 48}, {576, 512}})
    check(rounded(heads(2, 1, widths[0], widths[1]), {5, 1, 67}));
  for (const double boost : {0x1p-10, 0x1p60}) check(rounded(heads(7, 1, 16, 16), {3, 70}, boost));
  Attention a = heads(2, 2, 8, 8);
  a.window = 70;
  a.sinks = {-1, 6};
  check(rounded(a, {600, 3}));
}

TEST(Attention, OverflowsNoRoundedSum) {
  // Equal keys and values make the largest sums that a page can have.
  Case test = rounded(heads(1, 1, 256, 16), {130});
  test.input = [](Random& /*random*/, int64_t rows, int64_t width) { return Table(rows, Row(width, -1.5)); };
  check(test);
}

TEST(Attention, KeepsToItsWindow) {
  for (const int64_t window : {1, 5, 64, 65, 100}) {
    for (const bool causal : {true, false}) {
      SCOPED_TRACE(str("window {}, causal {}", window, causal));
      Attention a = heads(2, 1, 8, 8);
      a.window = window;
      a.causal = causal;
      check(self_attention(a, {7, 230}));
    }
  }
}

TEST(Attention, KeepsToItsChunk) {
  for (const int64_t chunk : {1, 5, 64, 100}) {
    SCOPED_TRACE(str("chunk {}", chunk));
    Attention a = heads(2, 1, 8, 8);
    a.chunk = chunk;
    check(self_attention(a, {7, 230}));
  }
}

TEST(Attention, ReachesFarBack) {
  check(self_attention(heads(4, 1, 8, 8), {600, 1, 257}));
  Attention a = heads(1, 1, 8, 8);
  a.window = 40;
  check(self_attention(a, {7, 8300}));
}

TEST(Attention, TakesHeadsThatWereNormalisedAndTurned) {
  for (const auto& [width, pairs, kind] : {std::tuple(16, 8, RopePairs::halves),
                                           {20, 4, RopePairs::neighbours},
                                           {14, 3, RopePairs::halves},
                                           {160, 72, RopePairs::halves}}) {
    const Attention a = heads(4, 2, width, width);
    Random random;
    const op::Norm norm{width == 20 ? NormKind::layer : NormKind::rms, width, 0.1F, random.floats(width),
                        random.floats(width == 20 ? width : 0)};
    const op::RopeAngles angles{random.floats(pairs, 0.05F), 1.1F};
    const int64_t turned = query_columns(a) + key_columns(a);
    Case test = self_attention(a, {7, 1, 70});
    test.graph = [&](Value x) {
      Attention options = a;
      options.state = history(x, a);
      const auto prepared = [&](Value raw) { return rotate(normalize(raw, norm), angles, {width, kind}); };
      return attend(options, prepared(slice(x, 0, query_columns(a))),
                    prepared(slice(x, query_columns(a), key_columns(a))), slice(x, turned, value_columns(a)));
    };
    test.reference = [&, plain = test.reference](Table x) {
      for (double position = 0; Row& row : x) {
        std::ranges::copy(normalized(norm, columns(row, 0, turned)), row.begin());
        for (int64_t index = 0; index < turned / width * pairs; ++index) {
          const int64_t pair = index % pairs;
          double* first = &row[index / pairs * width + (kind == RopePairs::halves ? pair : 2 * pair)];
          double* second = first + (kind == RopePairs::halves ? pairs : 1);
          const std::complex result =
              std::complex(*first, *second) * std::polar<double>(angles.magnitude, position * angles.frequencies[pair]);
          *first = result.real();
          *second = result.imag();
        }
        ++position;
      }
      return plain(x);
    };
    test.precision = Precision::f32;
    check(test);
    test.precision = Precision::automatic;
    test.slack = [&](const Table& x) { return Table(x.size(), Row(query_columns(a), 0x1p-10)); };
    check(test);
  }
}

TEST(Attention, LosesAShareToEachHeadsSink) {
  for (const int64_t window : {0, 5}) {
    Attention a = heads(6, 2, 8, 12);
    a.window = window;
    a.sinks = {-200, -1, 0, 2, 5, 200};
    check(self_attention(a, {6, 140}));
  }
}

TEST(Attention, ReadsTheStateOfAnEarlierLayer) {
  for (const int64_t window : {0, 70}) {
    Attention a = heads(4, 2, 12, 12);
    a.window = window;
    const Case first = self_attention(a, {7, 1, 150});
    Case test = first;
    test.graph = [&](Value x) {
      Attention second = a;
      second.state = history(x, a);
      return attend(second, first.graph(x));
    };
    test.reference = [&](const Table& x) {
      return attended(a, first.reference(x), columns(x, query_columns(a), key_columns(a) + value_columns(a)));
    };
    check(test);
  }
}

TEST(Attention, SeesBothWaysWithinEachSequence) {
  Attention a = heads(4, 2, 12, 20);
  a.causal = false;
  check(self_attention(a, {7, 64, 1, 65, 63}));
}

TEST(Attention, AddsABiasByDistance) {
  for (const int64_t reach : {3, 90}) {
    for (const bool causal : {true, false}) {
      Attention a = heads(4, 2, 8, 8);
      a.causal = causal;
      a.distance_bias = Random().floats(a.heads * (2 * reach + 1), 3);
      check(self_attention(a, {6, 140}));
    }
  }
}

TEST(Attention, TakesEachHeadsSlopeOffItsScores) {
  for (const bool causal : {true, false}) {
    Attention a = heads(6, 2, 8, 8);
    a.causal = causal;
    a.slopes = {0.5F, 0.0625F, 0.004F, 0, 3, 0.2F};
    check(self_attention(a, {6, 140}));
  }
}

TEST(Attention, CapsScoresBeforeAddingToThem) {
  for (const float cap : {0.5F, 50.0F}) {
    Attention a = heads(2, 1, 16, 16);
    a.soft_cap = cap;
    check(self_attention(a, {6, 140}));
    a.slopes = {0.25F, 0.01F};
    check(self_attention(a, {6, 140}));
  }
}

TEST(Attention, TakesScoresTooLargeToExponentiate) {
  Attention a = heads(2, 2, 16, 16);
  a.scale = 32;
  check(self_attention(a, {6, 140}));
}

TEST(Attention, KeepsValuesBeyondTheRangeOfF16) {
  for (const double boost : {0x1p15, 0x1p16, 0x1p40}) check(self_attention(heads(2, 2, 24, 24), {6, 70}, boost));
}

TEST(Attention, LosesNoMoreThanTheRoundingOfItsCache) {
  Case test = self_attention(heads(2, 1, 32, 32), {6, 70});
  test.input = nullptr;
  // Inputs are under 2, where F16 rounds by up to 2^-11. Keys and values may each cost that much.
  test.slack = [](const Table& x) { return Table(x.size(), Row(64, 0x1p-10)); };
  check(test);
}

TEST(Attention, ReadsWhatAnEncoderLeft) {
  Attention a = heads(4, 2, 12, 20);
  a.causal = false;
  GraphBuilder builder;
  const Value source = builder.input(Entry::encode, key_columns(a) + value_columns(a));
  a.state = builder.state({"cross", StateSpec::encoded, a.kv_heads, a.key_width, a.value_width});
  remember(a.state, slice(source, 0, key_columns(a)), slice(source, key_columns(a), value_columns(a)));
  builder.output(attend(a, builder.input(Entry::decode, query_columns(a))));

  Random random;
  std::vector<Table> sources;
  std::vector<Table> queries;
  for (const Shape& lengths : {Shape{130, 3}, {1, 70}, {64, 1}}) {
    sources.push_back(exact_input(random, lengths[0], key_columns(a) + value_columns(a)));
    queries.push_back(random.table(lengths[1], query_columns(a)));
  }
  for (const auto& device : all_devices(2)) {
    for (const Precision precision : {Precision::automatic, Precision::f32}) {
      Runner runner(builder.network(), *device, precision);
      runner.run(sources, Entry::encode);
      const std::vector<Table> results = runner.run(queries);
      for (size_t i = 0; i < results.size(); ++i) {
        const Table expected = attended(a, queries[i], sources[i]);
        EXPECT_TRUE(is_near(results[i], expected, 1e-5, with_rounding_of(*device, precision, expected)))
            << device->name();
      }
      EXPECT_TRUE(same_bits(runner.run({queries[0]})[0], results[0])) << device->name();
    }
  }
}

}  // namespace
}  // namespace inferrel

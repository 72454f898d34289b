// Every operation but products and attention.

#include "backends/check.h"
#include "backends/devices.h"
#include "support/errors.h"

namespace inferrel {
namespace {

/// Below, at and between the widths of vectors.
constexpr std::array<int64_t, 5> kWidths = {1, 7, 16, 45, 300};

TEST(Operations, AddAndMultiply) {
  for (const int64_t width : kWidths) {
    const Floats row = Random().floats(width);
    check({2 * width,
           [&](Value x) { return (slice(x, 0, width) + row) * slice(x, width, width) * row + slice(x, 0, width); },
           each_row([&](const Row& x) {
             Row result(width);
             for (int64_t i = 0; i < width; ++i) result[i] = (x[i] + row[i]) * x[width + i] * row[i] + x[i];
             return result;
           })});
  }
}

TEST(Operations, SliceAndConcatenate) {
  check({.width = 40,
         .graph = [](Value x) { return concat(std::array{slice(slice(x, 20, 20), 3, 17), slice(x, 0, 23)}); },
         .reference = each_row([](Row x) {
           std::rotate(x.begin(), x.begin() + 23, x.end());
           return x;
         }),
         .tolerance = 0});
}

TEST(Operations, SliceEachHead) {
  for (const int64_t width : kWidths) {
    const int64_t head_width = width + 5;
    check({.width = 3 * head_width,
           .graph = [&](Value x) { return slice_heads(x, 3, 2, width); },
           .reference = each_row([&](const Row& x) {
             Row result(3 * width);
             for (int64_t i = 0; i < 3 * width; ++i) result[i] = x[i / width * head_width + 2 + i % width];
             return result;
           }),
           .tolerance = 0});
  }
}

TEST(Operations, ConcatenateWithinEachHead) {
  for (const int64_t width : kWidths) {
    check({.width = 3 * (width + 5),
           .graph = [&](Value x) { return concat({slice(x, 15, 3 * width), slice(x, 0, 15)}, 3); },
           .reference = each_row([&](const Row& x) {
             Row result;
             for (int64_t head = 0; head < 3; ++head) {
               for (int64_t i = 0; i < width; ++i) result.push_back(x[15 + head * width + i]);
               for (int64_t i = 0; i < 5; ++i) result.push_back(x[head * 5 + i]);
             }
             return result;
           }),
           .tolerance = 0});
  }
}

TEST(Operations, Clamp) {
  for (const int64_t width : kWidths) {
    check({.width = width,
           .graph = [](Value x) { return clamp(x, -0.5F, 1.25F); },
           .reference = each_row([](Row x) {
             for (double& value : x) value = std::clamp(value, -0.5, 1.25);
             return x;
           }),
           .tolerance = 0});
  }
}

/// Magnitudes from 2^-20 to 2^30.
Table wide_input(Random& random, int64_t rows, int64_t width) {
  Table table = random.table(rows, width);
  for (Row& row : table) {
    for (double& value : row) value *= std::exp2(random.between(0, 1) ? random.between(0, 3) : random.between(-20, 30));
  }
  return table;
}

TEST(Operations, Activate) {
  using enum Activation;
  for (const Activation function : {relu, silu, gelu, gelu_tanh, sigmoid, tanh, softplus, relu_squared, floor}) {
    SCOPED_TRACE(static_cast<int>(function));
    const Reference reference = each_row([&](Row x) {
      for (double& value : x) value = activated(function, value);
      return x;
    });
    // Each value is held to its own size, since the largest would hide the rest.
    const Reference slack = each_row([&](Row x) {
      for (double& value : x) value = 5e-7 * (1 + std::abs(activated(function, value)));
      return x;
    });
    check({.width = 45,
           .graph = [&](Value x) { return activate(x, function); },
           .reference = reference,
           .input = wide_input,
           .tolerance = 0,
           .slack = slack});
  }
}

TEST(Operations, TakePowersAndLogarithms) {
  const auto check_function = [](Activation function, Table (*input)(Random&, int64_t, int64_t)) {
    const auto each_value = [&](auto formula) {
      return each_row([=](Row x) {
        for (double& value : x) value = formula(activated(function, value));
        return x;
      });
    };
    check({.width = 45,
           .graph = [&](Value x) { return activate(x, function); },
           .reference = each_value(std::identity()),
           .input = input,
           .tolerance = 0,
           .slack = each_value([](double result) { return 5e-7 * std::abs(result); })});
  };
  check_function(Activation::exp,
                 [](Random& random, int64_t rows, int64_t width) { return random.table(rows, width, 60); });
  check_function(Activation::log, [](Random& random, int64_t rows, int64_t width) {
    Table table = wide_input(random, rows, width);
    for (Row& row : table) std::ranges::transform(row, row.begin(), [](double value) { return std::abs(value); });
    return table;
  });
}

TEST(Operations, Normalize) {
  Random random;
  for (const NormKind kind : {NormKind::rms, NormKind::layer, NormKind::l2}) {
    for (const int64_t span : kWidths) {
      const op::Norm norm{kind, span, 0.01F, random.floats(span == 16 ? 0 : span), random.floats(span % 2 ? span : 0)};
      check({span * random.between(1, 3), [&](Value x) { return normalize(x, norm); },
             each_row([&](const Row& x) { return normalized(norm, x); })});
    }
  }
}

TEST(Operations, NormalizeRowsFarFromZero) {
  const op::Norm norm{NormKind::layer, 64, 1e-5F};
  check({.width = 64,
         .graph = [&](Value x) { return normalize(x + Floats(64, 1024), norm); },
         .reference = each_row([&](const Row& x) { return normalized(norm, x); }),
         .input = exact_input});
}

Table transposed(const Table& x) {
  Table result(x[0].size());
  for (const Row& row : x) {
    for (size_t i = 0; i < row.size(); ++i) result[i].push_back(row[i]);
  }
  return result;
}

TEST(Operations, NormalizeOverTime) {
  Random random;
  for (const Shape& sizes : {Shape{5, 1}, {130, 1}, {120, 24}, {128, 64}}) {
    const int64_t width = sizes[0];
    const int64_t span = sizes[1];
    const op::NormOverTime norm{0.01F, random.floats(width), random.floats(width), span};
    const auto reference = [&](const Table& x) {
      Row all;
      for (const Row& series : transposed(x)) all.insert(all.end(), series.begin(), series.end());
      all = normalized({NormKind::layer, span * std::ssize(x), norm.epsilon}, all);
      Table result = x;
      for (size_t row = 0; row < x.size(); ++row) {
        for (int64_t i = 0; i < width; ++i) result[row][i] = all[i * x.size() + row] * norm.weight[i] + norm.bias[i];
      }
      return result;
    };
    check({.width = width,
           .graph = [&](Value x) { return normalize_over_time(x, norm); },
           .reference = reference,
           .looks_ahead = true});
  }
}

TEST(Operations, Route) {
  for (const op::Route& options : {op::Route{1, false}, {3, true}, {8, false}}) {
    for (const int64_t experts : {8, 130}) {
      check({experts, [&](Value x) { return route(x, options); },
             each_row([&](const Row& x) { return routed(options, x); })});
    }
  }
}

TEST(Operations, RouteByEveryRule) {
  using op::Route;
  const Floats bias = Random().floats(24, 1);
  const std::vector<Route> rules{
      {.count = 3, .renormalize = false, .scale = 2.5},
      {.count = 3, .renormalize = false, .scoring = Route::sigmoid},
      {.count = 5, .renormalize = true, .scoring = Route::sigmoid, .scale = 1.5, .selection_bias = bias},
      {.count = 4, .renormalize = false, .groups = 6, .groups_used = 2},
      {5, true, Route::sigmoid, 2.5, bias, 8, 2, 2},
      {.count = 2, .renormalize = false, .scoring = Route::sparse_mixer, .margin = 0.02F},
      {.count = 3, .renormalize = false, .scoring = Route::sparse_mixer, .margin = 1.2F}};
  for (const Route& options : rules) {
    SCOPED_TRACE(str("rule {}", &options - rules.data()));
    check({24, [&](Value x) { return route(x, options); }, each_row([&](const Row& x) { return routed(options, x); })});
  }
}

TEST(Operations, SpreadRowsOverTheirChoices) {
  const op::Route options{3, false};
  // Squares show whether each choice has its own weight.
  const auto graph = [&](Value x) {
    const Value routing = route(slice(x, 0, 7), options);
    const Value choices = spread(x, routing);
    return mix(choices * choices, routing);
  };
  check({37, graph, each_row([&](Row x) {
           double cubes = 0;
           for (const double weight : columns(routed(options, columns(x, 0, 7)), 3, 3)) cubes += std::pow(weight, 3);
           for (double& value : x) value *= value * cubes;
           return x;
         })});
}

TEST(Operations, CountPositions) {
  const auto reference = [](Table x) {
    for (size_t row = 0; row < x.size(); ++row) x[row] = {static_cast<double>(row)};
    return x;
  };
  check({.width = 1, .graph = positions, .reference = reference, .tolerance = 0});
}

TEST(Operations, Rotate) {
  for (const RopePairs pairs : {RopePairs::neighbours, RopePairs::halves}) {
    for (const Shape& sizes : {Shape{2, 1}, {64, 32}, {80, 10}, {38, 19}}) {
      const int64_t head = sizes[0];
      const int64_t count = sizes[1];
      const op::RopeAngles angles{Random().floats(count), 1.25F};
      const auto reference = [&](const Table& x) {
        Table result = x;
        for (size_t row = 0; row < x.size(); ++row) {
          for (int64_t pair = 0; pair < 3 * count; ++pair) {
            const double angle = static_cast<float>(row) * angles.frequencies[pair % count];
            const int64_t a = pair / count * head + pair % count * (pairs == RopePairs::halves ? 1 : 2);
            const int64_t b = a + (pairs == RopePairs::halves ? count : 1);
            result[row][a] = angles.magnitude * (x[row][a] * std::cos(angle) - x[row][b] * std::sin(angle));
            result[row][b] = angles.magnitude * (x[row][a] * std::sin(angle) + x[row][b] * std::cos(angle));
          }
        }
        return result;
      };
      check({3 * head, [&](Value x) { return rotate(x, angles, {head, pairs}); }, reference});
    }
  }
}

TEST(Operations, ConvolveCausally) {
  for (const int64_t width : kWidths) {
    const int64_t size = 2 + width % 4;
    const Floats taps = Random().floats(size * width);
    const auto reference = [&](const Table& x) {
      Table result(x.size(), Row(width));
      for (int64_t row = 0; row < std::ssize(x); ++row) {
        for (int64_t back = 0; back < size && back <= row; ++back) {
          for (int64_t i = 0; i < width; ++i) result[row][i] += x[row - back][i] * taps[(size - 1 - back) * width + i];
        }
      }
      return result;
    };
    check({width, [&](Value x) { return causal_conv("conv", x, taps); }, reference});
  }
}

TEST(Operations, ConvolveEachColumn) {
  for (const int64_t width : kWidths) {
    const int64_t size = 1 + width % 7;
    const op::DepthwiseConv conv{Random().floats(size * width), width % 2 ? size / 2 : 0};
    const auto reference = [&](const Table& x) {
      Table result(x.size(), Row(width));
      for (int64_t row = 0; row < std::ssize(x); ++row) {
        for (int64_t tap = 0; tap < size; ++tap) {
          const int64_t source = row - conv.pad_before + tap;
          if (source < 0 || source >= std::ssize(x)) continue;
          for (int64_t i = 0; i < width; ++i) result[row][i] += x[source][i] * conv.taps[tap * width + i];
        }
      }
      return result;
    };
    check({.width = width,
           .graph = [&](Value x) { return depthwise_conv(x, conv); },
           .reference = reference,
           .looks_ahead = true});
  }
}

TEST(Operations, Pool) {
  for (const Pooling kind : {Pooling::mean, Pooling::cls, Pooling::last}) {
    const auto reference = [&](const Table& x) {
      if (kind != Pooling::mean) return Table{kind == Pooling::cls ? x.front() : x.back()};
      Row mean(x[0].size());
      for (const Row& row : x) {
        for (size_t i = 0; i < row.size(); ++i) mean[i] += row[i] / static_cast<double>(x.size());
      }
      return Table{mean};
    };
    check({.width = 130, .graph = [&](Value x) { return pool(x, kind); }, .reference = reference, .looks_ahead = true});
  }
}

TEST(Operations, SelectTheLastRowsOfEachSequence) {
  GraphBuilder builder;
  builder.output(select_outputs(builder.input(Entry::decode, 20)));
  Random random;
  const Table longer = random.table(9, 20);
  const Table single = random.table(1, 20);
  for (const auto& device : all_devices()) {
    Runner runner(builder.network(), *device);
    EXPECT_EQ(runner.run({longer, single}, Entry::decode, 2), (std::vector<Table>{{longer[7], longer[8]}, single}));
    EXPECT_EQ(runner.run({longer, single}, Entry::decode, 0), std::vector<Table>(2));
  }
}

TEST(Devices, RefuseAnUnknownName) {
  EXPECT_THAT([] { open_device({"abacus"}); }, fails_with("abacus", "inferrel devices"));
}

TEST(Devices, KeepToTheirBudget) {
  const auto device = open_device({.threads = 1, .memory = 3 << 20});
  auto held = device->allocate(2 << 20, "tables");
  EXPECT_THAT([&] { device->allocate(2 << 20, "chairs"); }, fails_with("chairs", "2.0 MiB", "1.0 MiB"));
  held.reset();
  EXPECT_EQ(device->free_memory(), 3 << 20);
}

}  // namespace
}  // namespace inferrel

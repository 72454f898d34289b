#include "backends/check.h"
#include "backends/cpu/kernels.h"

namespace inferrel {
namespace {

constexpr std::array kPrecisions = {Precision::automatic, Precision::f32};

std::vector<TensorType> weight_types() {
  std::vector<TensorType> types{TensorType::f32, TensorType::f16, TensorType::bf16};
  for (const QuantizedType& quantized : kQuantizedTypes) types.push_back(quantized.type);
  return types;
}

/// A matrix and its bias, for the graph and for the reference.
struct Weights {
  op::Linear::Part part;
  Floats values = part.matrix.tensor.floats();

  Row times(const Row& x, int64_t expert = 0) const {
    const int64_t outputs = part.matrix.outputs();
    Row result;
    for (int64_t row = expert * outputs; row < (expert + 1) * outputs; ++row) {
      double sum = part.bias.empty() ? 0 : part.bias[row];
      const float* weight = &values[row * x.size()];
      for (const double *value = x.data(), *end = value + x.size(); value != end;) sum += *weight++ * *value++;
      result.push_back(sum);
    }
    return result;
  }

  /// The most that 8-bit activations can cost: each input moves by half a step of its block's scale.
  Row rounding_bound(const Row& x) const {
    const TensorType type = part.matrix.tensor.type;
    Row bound(part.matrix.outputs());
    const int64_t block = type_info(type).block_values;
    for (int64_t first = 0; !is_float(type) && first < std::ssize(x); first += block) {
      double largest = 0;
      for (const double value : columns(x, first, block)) largest = std::max(largest, std::abs(value));
      for (size_t row = 0; row < bound.size(); ++row) {
        const float* weight = &values[row * x.size() + first];
        for (int64_t i = 0; i < block; ++i) bound[row] += std::abs(weight[i]) * largest / 127 / 2;
      }
    }
    return bound;
  }
};

class Products : public ::testing::TestWithParam<TensorType> {
 protected:
  /// The least width from `wanted` on that the type can store.
  static int64_t whole_blocks(int64_t wanted) { return round_up(wanted, type_info(GetParam()).block_values); }

  Weights weights(const Shape& shape, bool biased = true, TensorType type = GetParam()) {
    Matrix matrix = random.matrix(shape, type);
    const int64_t rows = matrix.tensor.rows();
    return {{std::move(matrix), random.floats(biased ? rows : 0)}};
  }

  static Case plain(const Weights& w) {
    return {.width = w.part.matrix.inputs(),
            .graph = [&w](Value x) { return product(x, w.part); },
            .reference = each_row([&w](const Row& x) { return w.times(x); }),
            .lengths = {3, 1, 14},
            .input = exact_input};
  }

  static void check_both_precisions(Case test) {
    for (const Precision precision : kPrecisions) {
      test.precision = precision;
      check(test);
    }
  }

  Random random{static_cast<uint64_t>(GetParam())};
};

INSTANTIATE_TEST_SUITE_P(, Products, ::testing::ValuesIn(weight_types()),
                         [](const auto& test) { return std::string(type_info(test.param).name); });

TEST_P(Products, TakeAnyShape) {
  for (const Shape& shape : {Shape{1, 1}, {67, 70}, {19, 1100}, {random.between(2, 40), random.between(2, 600)}}) {
    check_both_precisions(plain(weights({shape[0], whole_blocks(shape[1])}, shape[0] % 2 == 0)));
  }
}

TEST_P(Products, TakeAnyNumberOfRows) {
  const Weights w = weights({9, whole_blocks(40)});
  Case test = plain(w);
  test.lengths = {1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 17, 25, 477};
  check_both_precisions(test);
}

/// Magnitudes that differ by row and by block, with a row of zeros.
Table uneven_input(Random& random, int64_t rows, int64_t width) {
  Table table = random.table(rows, width);
  for (Row& row : table) {
    double size = 1;
    for (int64_t i = 0; i < width; ++i) {
      if (i % 32 == 0) size = std::exp2(random.between(-4, 4));
      row[i] *= size;
    }
  }
  if (rows > 5) table[5] = Row(width);
  return table;
}

TEST_P(Products, LoseNoMoreThanTheRoundingOfActivations) {
  const Weights w = weights({21, whole_blocks(290)});
  Case test = plain(w);
  test.input = uneven_input;
  test.precision = Precision::f32;
  check(test);
  test.precision = Precision::automatic;
  test.slack = each_row([&](const Row& x) { return w.rounding_bound(x); });
  check(test);
}

/// A sum's bound is loose, since its errors mostly cancel. With one weight in each row nothing can.
TEST(QuantizedProducts, RoundActivationsToTheNearestStep) {
  for (const auto& [type, layout] : kQuantizedTypes) {
    if (!is_writable(type)) continue;
    SCOPED_TRACE(type_info(type).name);
    Floats diagonal(33 * layout.values);
    for (int row = 0; row < 33; ++row) diagonal[row * layout.values + row * 7 % layout.values] = 1;
    const Weights w{{{"diagonal", convert(make_tensor({33, layout.values}, diagonal), type)}}};
    check({.width = layout.values,
           .graph = [&](Value x) { return product(x, w.part); },
           .reference = each_row([&](const Row& x) { return w.times(x); }),
           .lengths = {2, 13},
           .slack = each_row([&](const Row& x) { return w.rounding_bound(x); })});
  }
}

/// Inputs at the end of the 8-bit range, with signs in runs of 1, 2, 4 and so on, up to the whole row.
Table extreme_input(Random& /*random*/, int64_t rows, int64_t width) {
  Table table(rows, Row(width));
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < width; ++i) table[row][i] = ((i >> (row / 2)) + row) % 2 ? -127 : 127;
  }
  return table;
}

TEST(QuantizedProducts, SurviveExtremeCodes) {
  for (const auto& [type, layout] : kQuantizedTypes) {
    if (!is_writable(type)) continue;
    const TypeInfo& info = type_info(type);
    SCOPED_TRACE(info.name);
    const Shape shape{20, 512};
    std::vector<std::byte> bytes(byte_size(type, element_count(shape)));
    Random().matrix(shape, type).tensor.open()(0, shape[0], bytes.data());
    for (size_t at = 0; at < bytes.size(); at += info.block_bytes) {
      const size_t row = at / byte_size(type, shape[1]);
      Block block{};
      info.unpack(&bytes[at], block);
      for (int i = 0; i < layout.values; ++i)
        block.codes[i] = ((i >> (row / 2)) + row) % 2 ? (1 << layout.bits) - 1 : 0;
      const int range = 1 << layout.sub_scale_bits;
      block.sub_scales.fill(
          static_cast<int8_t>(layout.sub_scale_format == SubScaleFormat::integer ? -range / 2 : range - 1));
      info.pack(block, &bytes[at]);
    }
    const Weights w{{{"extreme", Random::stored_tensor(shape, type, bytes)}}};
    check({.width = shape[1],
           .graph = [&](Value x) { return product(x, w.part); },
           .reference = each_row([&](const Row& x) { return w.times(x); }),
           .lengths = {1, 20},
           .input = extreme_input});
  }
}

/// Extremes for the types that cannot be written: each row of input has the signs of a row of weights.
TEST_P(Products, SurviveSumsInWhichNothingCancels) {
  const Weights w = weights({20, 512});
  Case test = plain(w);
  Table input(20, Row(512));
  for (int i = 0; i < 20 * 512; ++i) input[i / 512][i % 512] = std::copysign(127, w.values[i]);
  GraphBuilder builder;
  builder.output(test.graph(builder.input(Entry::decode, 512)));
  for (const auto& device : all_devices()) {
    EXPECT_TRUE(is_near(Runner(builder.network(), *device).run({input})[0], test.reference(input), test.tolerance,
                        with_rounding_of(*device, Precision::automatic, test.reference(input))))
        << device->name();
  }
}

/// Any bytes at all, and so scales from the subnormal to the largest.
TEST(QuantizedProducts, PackWithoutLossAndWithoutGrowing) {
  constexpr int64_t kWidth = 4096;
  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat
  for (const auto& [type, layout] : kQuantizedTypes) {
    for (const cpu::Kernels& kernels : cpu::available_kernels()) {
      SCOPED_TRACE(str("{} on {}", type_info(type).name, kernels.instruction_set));
      const cpu::MatrixKernel& kernel = kernels.matrix.at({type, Precision::automatic});
      std::vector<std::byte> rows(byte_size(type, kernels.panel_rows * kWidth));
      std::ranges::generate(rows, [&] { return static_cast<std::byte>(engine()); });
      ASSERT_EQ(kernel.panel_bytes(kWidth), std::ssize(rows));
      std::vector<std::byte> panel(rows.size());
      kernel.pack(rows.data(), kernels.panel_rows, kWidth, panel.data());
      Floats expected(kWidth);
      Floats actual(kWidth);
      // Without an instruction for it, Highway widens an F16 infinity or NaN to a large number.
      const auto same = [](float got, float wanted) { return got == wanted || !std::isfinite(wanted); };
      for (int64_t row = 0; row < kernels.panel_rows; ++row) {
        to_floats(type, &rows[row * byte_size(type, kWidth)], expected);
        kernel.unpack_row(panel.data(), row, kWidth, actual.data());
        ASSERT_TRUE(std::ranges::equal(actual, expected, same)) << "row " << row;
      }
    }
  }
}

TEST_P(Products, TakeActivationsBeyondTheRangeOfF16) {
  const Weights w = weights({9, whole_blocks(64)}, false);
  Case test = plain(w);
  test.graph = [&](Value x) { return product(x * 0x1p40, w.part) * 0x1p-40; };
  check(test);
}

TEST_P(Products, ApplyAnActivationAGateAndAResidual) {
  const int64_t width = whole_blocks(70);
  const Weights gate = weights({37, width});
  const Weights up = weights({37, width});
  for (const bool gated : {false, true}) {
    const Activation function = gated ? Activation::silu : Activation::gelu;
    Case test = plain(gate);
    test.graph = [&](Value x) {
      const Value active = activate(product(x, gate.part), function);
      return slice(x, 3, 37) + (gated ? active * product(x, up.part) : active);
    };
    test.reference = each_row([&](const Row& x) {
      Row result = gate.times(x);
      const Row factors = gated ? up.times(x) : Row(37, 1);
      for (int i = 0; i < 37; ++i) result[i] = x[3 + i] + activated(function, result[i]) * factors[i];
      return result;
    });
    check_both_precisions(test);
  }
}

TEST_P(Products, NormaliseTheirInput) {
  const int64_t width = whole_blocks(70);
  const Weights w = weights({18, width});
  for (const NormKind kind : {NormKind::rms, NormKind::layer}) {
    const op::Norm norm{kind, width, 0.1F, random.floats(width), random.floats(kind == NormKind::layer ? width : 0)};
    Case test = plain(w);
    test.graph = [&](Value x) { return product(normalize(x, norm), w.part); };
    test.reference = each_row([&](const Row& x) { return w.times(normalized(norm, x)); });
    test.precision = Precision::f32;
    check(test);
    test.precision = Precision::automatic;
    test.slack = each_row([&](const Row& x) { return w.rounding_bound(normalized(norm, x)); });
    check(test);
  }
}

TEST_P(Products, MergeWithSiblingsOfOtherTypes) {
  const std::vector<TensorType> types = weight_types();
  const TensorType other = types[random.between(0, std::ssize(types) - 1)];
  const std::array siblings{weights({5, 768}), weights({17, 768}, false, other),
                            weights({3, 768}, true, TensorType::f16), weights({2, 768}, true, TensorType::q6_k),
                            weights({9, 768})};
  Case test = plain(siblings[0]);
  test.graph = [&](Value x) {
    std::vector<Value> parts;
    parts.reserve(siblings.size());
    for (const Weights& w : siblings) parts.push_back(product(x, w.part));
    return concat(parts);
  };
  test.reference = each_row([&](const Row& x) {
    Row result;
    for (const Weights& w : siblings) {
      for (const double value : w.times(x)) result.push_back(value);
    }
    return result;
  });
  check_both_precisions(test);
}

TEST_P(Products, GiveEachGroupOfColumnsItsOwnMatrix) {
  const int64_t width = whole_blocks(20);
  const Weights stack = weights({3, 21, width});
  Case test = plain(stack);
  test.width = 3 * width;
  test.reference = each_row([&](const Row& x) {
    Row result;
    for (int64_t group = 0; group < 3; ++group)
      std::ranges::copy(stack.times(columns(x, group * width, width), group), std::back_inserter(result));
    return result;
  });
  if (GetParam() == TensorType::f32) test.lengths = {3, 1, 300};
  check_both_precisions(test);
}

TEST_P(Products, GoThroughExperts) {
  const int64_t width = whole_blocks(40);
  const Weights gate = weights({5, 11, width});
  const Weights up = weights({5, 11, width}, false);
  const Weights down = weights({5, 19, 11}, true, TensorType::f32);
  const op::Route options{2, true};
  Case test = plain(gate);
  test.graph = [&](Value x) {
    const Value routing = route(slice(x, 8, 5), options);
    const Value active = activate(expert_product(x, gate.part, routing), Activation::silu);
    return mix(expert_product(active * expert_product(x, up.part, routing), down.part, routing), routing);
  };
  test.reference = each_row([&](const Row& x) {
    const Row routing = routed(options, columns(x, 8, 5));
    Row result(19);
    for (int choice = 0; choice < 2; ++choice) {
      const auto expert = static_cast<int64_t>(routing[choice]);
      Row hidden = up.times(x, expert);
      const Row gates = gate.times(x, expert);
      for (int i = 0; i < 11; ++i) hidden[i] *= activated(Activation::silu, gates[i]);
      const Row out = down.times(hidden, expert);
      for (int i = 0; i < 19; ++i) result[i] += routing[2 + choice] * out[i];
    }
    return result;
  });
  test.lengths = {3, 1, GetParam() == TensorType::f32 ? 800 : 40};
  check_both_precisions(test);
}

Case convolution(const Weights& w, Window window) {
  const int64_t width = w.part.matrix.inputs() / window.size;
  const auto reference = [&w, window, width](Table x) {
    x.insert(x.begin(), window.pad_before, Row(width));
    x.insert(x.end(), window.pad_after, Row(width));
    Table result;
    for (int64_t first = 0; first + window.size <= std::ssize(x); first += window.stride) {
      Row taps;
      for (int64_t row = first; row < first + window.size; ++row) taps.insert(taps.end(), x[row].begin(), x[row].end());
      result.push_back(w.times(taps));
    }
    return result;
  };
  return {.width = width,
          .graph = [&w, window](Value x) { return convolve(x, w.part, window); },
          .reference = reference,
          .lengths = {7, 1, 30, 4},
          .input = exact_input,
          .looks_ahead = true};
}

TEST_P(Products, Convolve) {
  const int64_t width = is_float(GetParam()) ? 7 : whole_blocks(256) / 4;
  for (const Window window : {Window{4, 3}, {4, 1, 2, 1}, {4, 2, 3, 3}}) {
    check_both_precisions(convolution(weights({10, window.size * width}), window));
  }
}

TEST(LongProducts, ConvolveMoreInputThanIsConvertedAtOnce) {
  const Weights w{{Random().matrix({1, 2048})}};
  Case test = convolution(w, {128, 1, 64, 64});
  test.lengths = {3, 2300};
  check(test);
}

TEST_P(Products, GiveTheirRowsAsEmbeddings) {
  const int64_t width = whole_blocks(300);
  const Weights w = weights({70, width});
  GraphBuilder builder;
  builder.output(embed(w.part.matrix, builder.input(Entry::decode)));
  Table ids;
  Table expected;
  for (int64_t id = 69; id >= 0; --id) {
    ids.push_back({static_cast<double>(id)});
    expected.emplace_back(w.values.begin() + id * width, w.values.begin() + (id + 1) * width);
  }
  for (const auto& device : all_devices()) {
    for (const Precision precision : kPrecisions) {
      EXPECT_TRUE(is_near(Runner(builder.network(), *device, precision).run({ids})[0], expected, 2e-7,
                          with_rounding_of(*device, precision, expected)))
          << device->name();
    }
  }
}

}  // namespace
}  // namespace inferrel

// Operations that may round. A device with matrix units is held to their precision, and any other to 16-bit integers'.

#include "backends/check.h"
#include "graph/passes.h"

namespace inferrel {
namespace {

using Tables = std::vector<Table>;

// Of the root mean square of the result. BF16 has 8 bits, and a chunk's codes have about 6.5 below its typical value.
constexpr double kFloatError = 0.005;
constexpr double kIntegerError = 0.02;
constexpr double kWordError = 0.0005;
#ifdef __x86_64__
constexpr bool kIsX86 = true;
#else
constexpr bool kIsX86 = false;
#endif

double relative_error(const Table& actual, const Table& expected) {
  double errors = 0;
  double squares = 0;
  for (size_t row = 0; row < expected.size(); ++row) {
    for (size_t i = 0; i < expected[row].size(); ++i) {
      errors += std::pow(actual.at(row).at(i) - expected[row][i], 2);
      squares += std::pow(expected[row][i], 2);
    }
  }
  return std::sqrt(errors / squares);
}

/// Against the same graph in F32, which the other tests hold to its references.
void check_rounded(const Tables& inputs, double tolerance, const std::function<Value(Value)>& build) {
  GraphBuilder builder;
  builder.output(build(builder.input(Entry::decode, std::ssize(inputs[0][0]))));
  Network network = builder.network();
  optimize(network.graphs.at(Entry::decode));
  allow_rounding(network.graphs.at(Entry::decode));
  const Tables expected = Runner(network, *all_devices()[0], Precision::f32).run(inputs);
  for (size_t index = 0; index < all_devices().size(); ++index) {
    SCOPED_TRACE(all_devices()[index]->name());
    const bool has_matrix_units = is_gpu(*all_devices()[index]) || all_devices()[index]->name() == "cpu:amx";
    Runner runner(network, *all_devices()[index]);
    const Tables actual = runner.run(inputs);
    const Tables shared = Runner(network, *all_devices(5)[index]).run(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_LT(relative_error(actual[i], expected[i]), has_matrix_units || !kIsX86 ? tolerance : kWordError)
          << "sequence " << i;
      EXPECT_TRUE(same_bits(actual[i], shared[i])) << "on 5 threads";
      // These batches are too large for a GPU to promise that.
      EXPECT_TRUE(is_gpu(*all_devices()[index]) || same_bits(actual[i], runner.run({inputs[i]})[0])) << "alone";
    }
    Table poisoned = inputs[0];
    poisoned[0][0] = std::nan("");
    const Tables results = runner.run({poisoned, inputs[0]});
    EXPECT_TRUE(std::isnan(results[0][0][0]));
    EXPECT_TRUE(same_bits(results[1], runner.run({inputs[0], inputs[0]})[1])) << "beside a sequence with NaN";
  }
}

class Rounding : public ::testing::TestWithParam<TensorType> {
 protected:
  op::Linear::Part weights(const Shape& shape, TensorType type = GetParam()) {
    const Floats values = random.floats(element_count(shape), 2 / std::sqrt(static_cast<float>(shape.back())));
    const Matrix matrix{str("weights{}", count++), convert(make_tensor(shape, values), type)};
    return {matrix, random.floats(matrix.tensor.rows(), 0.3F)};
  }

  Tables inputs(int64_t width, const Shape& lengths) {
    Tables tables;
    for (const int64_t rows : lengths) tables.push_back(random.table(rows, width));
    return tables;
  }

  static double tolerance() { return is_float(GetParam()) ? kFloatError : kIntegerError; }

  Random random;
  int count = 0;
};

INSTANTIATE_TEST_SUITE_P(, Rounding, ::testing::Values(TensorType::f32, TensorType::q8_0),
                         [](const auto& test) { return std::string(type_info(test.param).name); });

TEST_P(Rounding, TakesAnyShape) {
  for (const Shape& shape : {Shape{19, 32}, {33, 96}, {70, 544}, {300, 1376}, {40, is_float(GetParam()) ? 77 : 320}}) {
    const op::Linear::Part part = weights(shape);
    check_rounded(inputs(shape[1], {5, 1, 2, 33, shape[1] < 100 ? 1100 : 64}), tolerance(),
                  [&](Value x) { return product(x, part); });
  }
}

TEST_P(Rounding, OverflowsAtNoSizeOfInput) {
  // Equal values make the largest sum that a chunk can have.
  op::Linear::Part part{{"ones", convert(make_tensor({3, 1024}, Floats(3 * 1024, 0.5F)), GetParam())}};
  for (const double size : {1e-20, 1.0, -1e20}) {
    Row spike(1024);
    spike[700] = size;
    check_rounded({{Row(1024, size), Row(1024)}, {spike}}, tolerance(), [&](Value x) { return product(x, part); });
  }
}

TEST_P(Rounding, TakesSiblingsOfTypesThatDoNotRound) {
  const op::Linear::Part first = weights({45, 64});
  const op::Linear::Part second = weights({20, 64}, TensorType::q4_0);
  GraphBuilder builder;
  const Value x = builder.input(Entry::decode, 64);
  builder.output(concat({product(x, first), product(x, second)}));
  Network network = builder.network();
  optimize(network.graphs.at(Entry::decode));
  allow_rounding(network.graphs.at(Entry::decode));
  const Tables tables = inputs(64, {40});
  const Tables expected = Runner(network, *all_devices()[0], Precision::f32).run(tables);
  for (const auto& device : all_devices())
    EXPECT_LT(relative_error(Runner(network, *device).run(tables)[0], expected[0]), kIntegerError) << device->name();
}

TEST_P(Rounding, KeepsAllThatThePassesFuse) {
  using enum Activation;
  for (const Activation function : {relu, gelu, silu, sigmoid}) {
    const op::Linear::Part gate = weights({45, 64});
    const op::Linear::Part up = weights({45, 64}, TensorType::f16);
    Tables tables = inputs(64, {9, 70});
    check_rounded(tables, tolerance(), [&](Value x) {
      const Value y = normalize(x, {NormKind::layer, 64, 0.1F, Floats(64, 6)});
      return activate(product(y, gate), function) * product(y, up) * 0.05 + slice(x, 0, 45);
    });
    check_rounded(tables, tolerance(), [&](Value x) { return activate(product(x, gate), function); });
  }
  const op::Linear::Part first = weights({45, 64});
  const op::Linear::Part second = weights({300, 64}, TensorType::bf16);
  check_rounded(inputs(64, {40}), tolerance(), [&](Value x) {
    const Value y = normalize(x, {NormKind::rms, 64, 0.1F});
    return concat({product(y, first), product(y, second)});
  });
}

TEST_P(Rounding, Convolves) {
  for (const int64_t width : {32, 512}) {
    for (const Window window : {Window{3, 2}, {3, 1, 1, 1, 4}}) {
      const op::Linear::Part part = weights({20, window.taps() * width});
      check_rounded(inputs(width, {8, 100}), tolerance(), [&](Value x) { return convolve(x, part, window); });
    }
  }
  // Images of odd and even heights, one of them large, with what the passes fuse.
  const op::Linear::Part image = weights({32, 9 * 32});
  check_rounded(inputs(32, {6, 12, 6 * 91}), tolerance(), [&](Value x) {
    const Value y = convolve(x, image, {3, 1, 1, 1, 6});
    return activate(y, Activation::relu) + convolve(x * 0.5, image, {3, 1, 1, 1, 6});
  });
  const op::Linear::Part grouped = weights({3, 24, 4 * 24});
  check_rounded(inputs(72, {8, 50}), tolerance(), [&](Value x) { return convolve(x, grouped, {4, 1, 2, 1}); });
}

TEST_P(Rounding, Attends) {
  const int64_t width = is_float(GetParam()) ? 64 : 24;
  const int64_t all = 2 * width;
  Tables tables = inputs(3 * all, {64, 1, 33, 530});
  const auto parts = [&](Value x) {
    return std::array{slice(x, 0, all), slice(x, all, all) + 3.0, slice(x, 2 * all, all)};
  };
  check_rounded(tables, kFloatError, [&](Value x) {
    const auto [queries, keys, values] = parts(x);
    return attend({2, 2, width, width, 0.1F, false}, queries, keys, values);
  });
  op::BlockAttention blocks{2, 64, 0.1F, random.floats(2 * 64 * 64, 2)};
  while (blocks.regions.size() < 128) blocks.regions.push_back(random.between(0, 2));
  check_rounded(tables, kFloatError, [&](Value x) {
    const auto [queries, keys, values] = parts(x);
    return attend_in_blocks(blocks, queries, keys, values);
  });
}

}  // namespace
}  // namespace inferrel

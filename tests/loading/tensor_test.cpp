#include "loading/tensor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "support/errors.h"

namespace inferrel {
namespace {

using Floats = std::vector<float>;

Tensor counting(const Shape& shape, float start = 0) {
  Floats values(element_count(shape));
  std::iota(values.begin(), values.end(), start);
  return make_tensor(shape, values);
}

/// The values, read three rows at a time so that reads start and end anywhere.
Floats read(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.bytes());
  const RowReader reader = tensor.open();
  for (int64_t row = 0; row < tensor.rows(); row += 3) {
    reader(row, std::min<int64_t>(3, tensor.rows() - row), &bytes[row * tensor.row_bytes()]);
  }
  Floats values(element_count(tensor.shape));
  to_floats(tensor.type, bytes.data(), values);
  EXPECT_EQ(values, tensor.floats());
  return values;
}

TEST(Tensor, ReshapeKeepsTheOrder) {
  const Tensor source = counting({10, 6});
  for (const Shape& shape : {Shape{60}, {5, 12}, {15, 4}, {60, 1}, {2, 5, 6}}) {
    EXPECT_EQ(read(reshape(source, shape)), source.floats());
  }
  EXPECT_THAT([&] { reshape(source, {7, 6}); }, fails_with("[10, 6]", "[7, 6]"));
  EXPECT_THAT([] { reshape(convert(counting({32}), TensorType::q8_0), {2, 16}); }, fails_with("Q8_0"));
}

TEST(Tensor, MapRowsReadsNeighboursTogether) {
  Tensor source = counting({6, 1});
  int reads = 0;
  source.open = [&reads, reader = source.open()]() -> RowReader {
    return [&reads, reader](int64_t first, int64_t count, std::byte* out) {
      ++reads;
      reader(first, count, out);
    };
  };
  const Tensor rotated = map_rows(source, {6, 1}, [](int64_t row) { return (row + 2) % 6; });
  EXPECT_EQ(rotated.floats(), (Floats{2, 3, 4, 5, 0, 1}));
  EXPECT_EQ(reads, 2);
  EXPECT_EQ(read(rotated), rotated.floats());
}

TEST(Tensor, MapsCannotLeaveTheSource) {
  const auto next = [](int64_t index) { return index + 1; };
  EXPECT_THAT([&] { map_rows(counting({2, 3}), {2, 3}, next).floats(); }, fails_with("no row 2"));
  EXPECT_THAT([&] { map_rows(counting({2, 3}), {1, 4}, next); }, fails_with("rows of 4"));
  EXPECT_THAT([&] { map_columns(counting({2, 3}), 3, next).floats(); }, fails_with("no column 3"));
  EXPECT_THAT([] { compute(counting({2}), {3}, [](Floats values) { return values; }).floats(); }, fails_with("[3]"));
}

TEST(Tensor, ColumnsAndTransposesServeEachFloatWidth) {
  for (const TensorType type : {TensorType::f32, TensorType::f16}) {
    const auto every_other = [](int64_t column) { return 2 - 2 * column; };
    EXPECT_EQ(read(map_columns(convert(counting({4, 3}), type), 2, every_other)), (Floats{2, 0, 5, 3, 8, 6, 11, 9}));

    const Tensor transposed = transpose(convert(counting({2, 70, 5}), type));
    EXPECT_EQ(transposed.shape, (Shape{2, 5, 70}));
    EXPECT_EQ(transposed.type, type);
    const Floats values = read(transposed);
    for (int i = 0; i < 700; ++i) ASSERT_EQ(values[i], i / 350 * 350 + i % 70 * 5 + i / 70 % 5);
  }
  EXPECT_THAT([] { transpose(convert(counting({2, 32}), TensorType::q4_0)); }, fails_with("Q4_0"));
}

TEST(Tensor, StackJoinsLikeParts) {
  const Tensor stacked = stack({counting({4, 2}), counting({4, 2}, 8)});
  EXPECT_EQ(stacked.shape, (Shape{2, 4, 2}));
  EXPECT_EQ(read(stacked), counting({16}).floats());
  EXPECT_EQ(read(stack({counting({}, 7), counting({}, 9)})), (Floats{7, 9}));
  EXPECT_THAT([] { stack({counting({2}), counting({3})}); }, fails_with("[3]", "[2]"));
  EXPECT_THAT([] { stack({counting({2}), convert(counting({2}), TensorType::f16)}); }, fails_with("F16", "F32"));
}

TEST(Tensor, ComputedViewsAreF32) {
  const Tensor source = convert(counting({4, 1}), TensorType::bf16);
  const Tensor squared = map_values(source, [](float x) { return x * x; });
  EXPECT_EQ(squared.type, TensorType::f32);
  EXPECT_EQ(read(squared), (Floats{0, 1, 4, 9}));
  EXPECT_EQ(read(compute(source, {2}, [](const Floats& x) { return Floats{x[3], x[1]}; })), (Floats{3, 1}));
}

TEST(Tensor, UnreadableAndEmptyTensors) {
  Tensor integers = counting({2});
  integers.type = TensorType{26};
  integers.origin = "position_ids";
  EXPECT_THAT([&] { integers.floats(); }, fails_with("position_ids", "I32"));
  EXPECT_THAT([] { convert(counting({48}), TensorType::q4_0); }, fails_with("[48]", "Q4_0"));
  EXPECT_TRUE(transpose(counting({0, 3})).floats().empty());
}

}  // namespace
}  // namespace inferrel

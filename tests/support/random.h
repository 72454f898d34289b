#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "graph/operations.h"

namespace inferrel {

using Row = std::vector<double>;
/// One sequence's rows. Inputs and results hold F32 values, and references keep their full precision.
using Table = std::vector<Row>;

/// Test data that is the same on every run.
class Random {
 public:
  explicit Random(uint64_t seed = 1) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_() % (high - low + 1)); }

  /// Uniform, from -reach to reach.
  Floats floats(int64_t count, float reach = 1) {
    Floats values(count);
    for (float& value : values) value = (static_cast<float>(engine_() >> 40) * 0x1p-23F - 1) * reach;
    return values;
  }

  Table table(int64_t rows, int64_t width, float reach = 2) {
    Table result;
    while (std::ssize(result) < rows) {
      const Floats values = floats(width, reach);
      result.emplace_back(values.begin(), values.end());
    }
    return result;
  }

  /// Under a new name. A quantized one is made of random bytes, so it holds codes that no quantizer would choose.
  Matrix matrix(const Shape& shape, TensorType type = TensorType::f32) {
    std::string name = str("matrix{}", matrices_++);
    if (is_float(type)) return {name, convert(make_tensor(shape, floats(element_count(shape))), type)};
    const TypeInfo& info = type_info(type);
    std::vector<std::byte> bytes(byte_size(type, element_count(shape)));
    for (size_t at = 0; at < bytes.size(); at += info.block_bytes) fill_block(info, &bytes[at]);
    return {name, stored_tensor(shape, type, std::move(bytes))};
  }

  static Tensor stored_tensor(const Shape& shape, TensorType type, std::vector<std::byte> bytes) {
    const auto data = std::make_shared<std::vector<std::byte>>(std::move(bytes));
    const auto read = [data, size = byte_size(type, shape.back())](int64_t first, int64_t count, std::byte* out) {
      std::copy_n(data->data() + first * size, count * size, out);
    };
    return {shape, type, "random", [read] { return RowReader(read); }};
  }

 private:
  /// Draws again until the scales come out moderate, wherever the type keeps them.
  void fill_block(const TypeInfo& info, std::byte* block) {
    Floats values(info.block_values);
    const auto is_small = [](float value) { return std::abs(value) < 2; };
    const auto is_tiny = [](float value) { return std::abs(value) < 0.05F; };
    do {
      uint64_t bits = 0;
      for (int i = 0; i < info.block_bytes; ++i)
        block[i] = static_cast<std::byte>(bits = i % 8 ? bits >> 8 : engine_());
      to_floats(info.type, block, values);
    } while (!std::all_of(values.begin(), values.end(), is_small) ||
             std::all_of(values.begin(), values.end(), is_tiny));
  }

  std::mt19937_64 engine_;
  int matrices_ = 0;
};

}  // namespace inferrel

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/block_layout.h"

namespace inferrel {

/// How a tensor's values are stored. The numbers are GGUF's; a file may hold others, which can be listed but not read.
enum class TensorType : uint32_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq2_xxs = 16,
  iq2_xs = 17,
  iq3_xxs = 18,
  iq1_s = 19,
  iq4_nl = 20,
  iq3_s = 21,
  iq2_s = 22,
  iq4_xs = 23,
  iq1_m = 29,
  bf16 = 30,
  tq1_0 = 34,
  tq2_0 = 35,
  mxfp4 = 39,
  nvfp4 = 40,
  q1_0 = 41,
  q2_0 = 42,
};

struct QuantizedType {
  TensorType type;
  BlockLayout layout;
};

inline constexpr std::array kQuantizedTypes = [] {
  using enum TensorType;
  using enum SubScaleFormat;
  return std::to_array<QuantizedType>({
      {q4_0, {32, 32, 4, 8, 0, false}},
      {q4_1, {32, 32, 4, 0, 0, true}},
      {q5_0, {32, 32, 5, 16, 0, false}},
      {q5_1, {32, 32, 5, 0, 0, true}},
      {q8_0, {32, 32, 8, 128, 0, false}},
      {q2_k, {256, 16, 2, 0, 4, true}},
      {q3_k, {256, 16, 3, 4, 6, false, integer}},
      {q4_k, {256, 32, 4, 0, 6, true}},
      {q5_k, {256, 32, 5, 0, 6, true}},
      {q6_k, {256, 16, 6, 32, 8, false, integer}},
      {q1_0, {128, 128, 1, 0, 0, false, natural, Levels::binary}},
      {q2_0, {64, 64, 2, 1, 0, false}},
      {tq1_0, {256, 256, 2, 1, 0, false, natural, Levels::ternary}},
      {tq2_0, {256, 256, 2, 1, 0, false}},
      {mxfp4, {32, 32, 4, 0, 0, false, natural, Levels::e2m1, {}, ScaleFormat::power_of_two}},
      {nvfp4, {64, 16, 4, 0, 8, false, e4m3, Levels::e2m1, {}, ScaleFormat::none}},
      {iq4_nl, {32, 32, 4, 0, 0, false, natural, Levels::iq4}},
      {iq4_xs, {256, 32, 4, 0, 6, false, integer, Levels::iq4}},
      {iq1_s, {256, 32, 4, 0, 3, false, odd, Levels::iq1, {Codebook::iq1, 8, 11, 1}}},
      {iq1_m, {256, 16, 4, 0, 3, false, odd, Levels::iq1, {Codebook::iq1, 8, 11, 4}}},
      {iq2_xxs, {256, 32, 4, 0, 4, false, odd, Levels::iq2, {Codebook::iq2_xxs, 8, 8, 28}}},
      {iq2_xs, {256, 16, 4, 0, 4, false, odd, Levels::iq2, {Codebook::iq2_xs, 8, 9, 28}}},
      {iq2_s, {256, 16, 4, 0, 4, false, odd, Levels::iq2, {Codebook::iq2_s, 8, 10, 32}}},
      {iq3_xxs, {256, 32, 4, 0, 4, false, odd, Levels::iq3_xxs, {Codebook::iq3_xxs, 4, 8, 28}}},
      {iq3_s, {256, 32, 4, 0, 4, false, odd, Levels::iq3_s, {Codebook::iq3_s, 4, 9, 32}}},
  });
}();

/// The layout of one of kQuantizedTypes, as a constant.
consteval BlockLayout layout_of(TensorType type) {
  size_t index = 0;
  while (kQuantizedTypes.at(index).type != type) ++index;
  return kQuantizedTypes[index].layout;
}

struct TypeInfo {
  TensorType type;
  std::string_view name;  ///< As llama.cpp spells it: "Q4_K".
  int block_values;
  int block_bytes;
  const BlockLayout* layout = nullptr;                 ///< With `unpack`: set for kQuantizedTypes.
  void (*unpack)(const std::byte*, Block&) = nullptr;  ///< From the file's bytes, which need no alignment.
  void (*pack)(const Block&, std::byte*) = nullptr;    ///< Set for those that can be written.
};

/// Types that safetensors has and GGUF lacks, such as BOOL and F8_E4M3, are numbered from here.
inline constexpr uint32_t kFirstTypeOutsideGguf = 1U << 16;

/// Every known type, readable or not.
std::span<const TypeInfo> all_types();

/// Knows every type that GGUF or safetensors defines, and fails for other numbers.
const TypeInfo& type_info(TensorType type);

/// The writable type of that name, in either case. Fails with the list of names.
TensorType parse_tensor_type(std::string_view name);

constexpr bool is_float(TensorType type) {
  return type == TensorType::f32 || type == TensorType::f16 || type == TensorType::bf16;
}

/// Whether this build can read the type's values.
bool is_readable(TensorType type);

/// Whether from_floats can encode the type.
bool is_writable(TensorType type);

/// The size of `count` values, a whole number of blocks.
int64_t byte_size(TensorType type, int64_t count);

/// Decodes `out.size()` values of a readable type.
void to_floats(TensorType type, const std::byte* data, std::span<float> out);

/// Encodes a whole number of blocks of a writable type, choosing scales that keep the squared error small.
/// A quantized type stores NaN as 0, and saturates values beyond its range.
void from_floats(TensorType type, std::span<const float> values, std::byte* out);

}  // namespace inferrel

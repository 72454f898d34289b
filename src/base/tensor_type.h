#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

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
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  bf16 = 30,
};

/// What a quantization type means, apart from where it keeps its bits:
///
///     value[i] = scale * sub_scales[i / group] * (codes[i] - zero) - min * sub_mins[i / group]
///
/// Quantizers and kernels are written against this description, once for all types.
struct BlockLayout {
  int values;          ///< In a block, which has one F16 `scale`.
  int group;           ///< Values that share a sub-scale.
  int bits;            ///< Of a code, which is unsigned.
  int zero;            ///< The code that stands for 0.
  int sub_scale_bits;  ///< 0: every sub-scale and sub-min is 1. 8: sub-scales are signed. Else unsigned.
  bool has_min;

  constexpr int groups() const { return values / group; }
  constexpr bool operator==(const BlockLayout&) const = default;
};

struct QuantizedType {
  TensorType type;
  BlockLayout layout;
};

inline constexpr std::array kQuantizedTypes = {
    QuantizedType{TensorType::q4_0, {32, 32, 4, 8, 0, false}},
    QuantizedType{TensorType::q4_1, {32, 32, 4, 0, 0, true}},
    QuantizedType{TensorType::q5_0, {32, 32, 5, 16, 0, false}},
    QuantizedType{TensorType::q5_1, {32, 32, 5, 0, 0, true}},
    QuantizedType{TensorType::q8_0, {32, 32, 8, 128, 0, false}},
    QuantizedType{TensorType::q4_k, {256, 32, 4, 0, 6, true}},
    QuantizedType{TensorType::q5_k, {256, 32, 5, 0, 6, true}},
    QuantizedType{TensorType::q6_k, {256, 16, 6, 32, 8, false}},
};

/// One block of any quantized type, in the terms of its BlockLayout. Only the parts that the layout uses are set.
struct Block {
  alignas(32) std::array<uint8_t, 256> codes;
  std::array<int8_t, 16> sub_scales;
  std::array<uint8_t, 16> sub_mins;
  uint16_t scale;  ///< F16 bits.
  uint16_t min;    ///< F16 bits. It is subtracted, so Q4_1 and Q5_1 store its negation.
};

struct TypeInfo {
  TensorType type;
  std::string_view name;  ///< As llama.cpp spells it: "Q4_K".
  int block_values;
  int block_bytes;
  const BlockLayout* layout = nullptr;                 ///< With `unpack` and `pack`: set for kQuantizedTypes.
  void (*unpack)(const std::byte*, Block&) = nullptr;  ///< From the file's bytes, which need no alignment.
  void (*pack)(const Block&, std::byte*) = nullptr;
};

/// Types that safetensors has and GGUF lacks, such as BOOL and F8_E4M3, are numbered from here.
inline constexpr uint32_t kFirstTypeOutsideGguf = 1U << 16;

/// Every known type, readable or not.
std::span<const TypeInfo> all_types();

/// Knows every type that GGUF or safetensors defines, and fails for other numbers.
const TypeInfo& type_info(TensorType type);

/// The readable type of that name, in either case. Fails with the list of names.
TensorType parse_tensor_type(std::string_view name);

constexpr bool is_float(TensorType type) {
  return type == TensorType::f32 || type == TensorType::f16 || type == TensorType::bf16;
}

/// Whether this build can read the type's values.
bool is_readable(TensorType type);

/// The size of `count` values, a whole number of blocks.
int64_t byte_size(TensorType type, int64_t count);

/// Decodes `out.size()` values of a readable type.
void to_floats(TensorType type, const std::byte* data, std::span<float> out);

/// Encodes a whole number of blocks, choosing scales that keep the squared error small.
/// A quantized type stores NaN as 0, and saturates values beyond its range.
void from_floats(TensorType type, std::span<const float> values, std::byte* out);

}  // namespace inferrel

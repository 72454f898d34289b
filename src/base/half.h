#pragma once

#include <bit>
#include <cstdint>

// The two 16-bit float formats. Narrowing rounds to nearest, ties to even, and NaN stays NaN.
// Every case is computed and one is then picked, so that loops over these functions vectorise.

namespace inferrel {

namespace detail {
constexpr uint32_t kF32Infinity = 0x7F800000;
/// The exponent bias of F32 less that of F16, in F32's exponent field.
constexpr uint32_t kBiasDifference = (127 - 15) << 23;

constexpr uint32_t pick(bool condition, uint32_t if_true, uint32_t if_false) {
  return if_false ^ ((if_true ^ if_false) & -uint32_t{condition});
}

constexpr uint32_t shift_right_rounded(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}
}  // namespace detail

inline float f16_to_float(uint16_t half) {
  using namespace detail;
  const int32_t magnitude = half & 0x7FFF;
  uint32_t bits = (magnitude << 13) + kBiasDifference;
  bits = pick(magnitude >= 0x7C00, bits | kF32Infinity, bits);
  bits = pick(magnitude < 0x0400, std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F), bits);
  return std::bit_cast<float>(bits | (half & 0x8000U) << 16);
}

inline uint16_t float_to_f16(float value) {
  using namespace detail;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  const auto absolute = std::bit_cast<float>(magnitude);
  // F32 values near 0.5 are as far apart as F16's subnormals, so this sum does the rounding.
  const uint32_t subnormal = std::bit_cast<uint32_t>(absolute + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  uint32_t half = pick(absolute < 0x1p-14F, subnormal, shift_right_rounded(magnitude - kBiasDifference, 13));
  half = pick(absolute >= 0x1p16F, 0x7C00, half);
  half = pick(magnitude > kF32Infinity, 0x7E00, half);
  return static_cast<uint16_t>(half | (bits >> 16 & 0x8000));
}

inline float bf16_to_float(uint16_t half) { return std::bit_cast<float>(uint32_t{half} << 16); }

inline uint16_t float_to_bf16(float value) {
  using namespace detail;
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFF) > kF32Infinity;
  return static_cast<uint16_t>(pick(is_nan, bits >> 16 | 0x40, shift_right_rounded(bits, 16)));
}

}  // namespace inferrel

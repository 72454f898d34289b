// Floats as 16-bit integers and a scale, which x86 multiplies up to twice as fast as F32.

#if defined(INFERREL_WORDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INFERREL_WORDS_INL_H
#undef INFERREL_WORDS_INL_H
#else
#define INFERREL_WORDS_INL_H
#endif

#include <cmath>

#include "backends/cpu/kernels/byte_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

constexpr bool kWordsAreFaster = HWY_ARCH_X86;

/// The sum of two words fits in 16 bits.
constexpr float kLargestWord = 16383;
/// The product of two vectors of this length fits in 32 bits, with room for their rounding. So do its partial sums.
constexpr float kLongestWords = 45000;

/// The finest scale that keeps `count` values within both bounds. It is NaN unless `largest` is finite.
HWY_INLINE float word_scale(float largest, VF32 squares, int64_t count) {
  const bool squares_hold = largest > 1e-15F && largest < 1e15F;
  const float length =
      squares_hold ? std::sqrt(hn::ReduceSum(df, squares)) : largest * std::sqrt(static_cast<float>(count));
  return std::max(largest / kLargestWord, length / kLongestWords) + largest * 0;
}

HWY_INLINE float word_scale(const float* values, int64_t count) {
  VF32 squares = hn::Zero(df);
  for_each_vector(count, [&](auto at) HWY_ATTR { squares = hn::MulAdd(at.load(values), at.load(values), squares); });
  return word_scale(largest_magnitude(values, count), squares, count);
}

/// What turns values into words of that scale.
HWY_INLINE VF32 word_factor(float scale) { return hn::Set(df, scale > 1e-37F ? 1 / scale : 0); }

HWY_INLINE VI32 to_words(VF32 values, VF32 factor) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
  const VF32 shifter = hn::Set(df, 0x1.8p23F);
  return hn::Sub(hn::BitCast(di32, hn::MulAdd(values, factor, shifter)), hn::BitCast(di32, shifter));
}

HWY_INLINE VI32 add_pairs(VI32 sum, VI16 a, VI16 b) {
#if HWY_TARGET == HWY_AVX3_DL
  return hn::SatWidenMulPairwiseAccumulate(di32, a, b, sum);  // one instruction, and it never saturates here
#else
  return in_order(hn::Add(sum, hn::WidenMulPairwiseAdd(di32, a, b)));
#endif
}

/// For each vector of a panel. The products come first, which keeps AVX2's units a little busier.
HWY_INLINE void add_pairs(const VI16 (&weights)[kPanelVectors], VI16 input, VI32* sums) {
#if HWY_TARGET == HWY_AVX2
  VI32 products[kPanelVectors];
  INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v)
    products[v] = in_order(hn::WidenMulPairwiseAdd(di32, weights[v], input));
  INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) sums[v] = in_order(hn::Add(sums[v], products[v]));
#else
  INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) sums[v] = add_pairs(sums[v], weights[v], input);
#endif
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

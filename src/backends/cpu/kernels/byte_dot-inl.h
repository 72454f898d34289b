// The 8-bit dot product: the one primitive of the quantized kernels that differs by instruction set.

#if defined(INFERREL_BYTE_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INFERREL_BYTE_DOT_INL_H
#undef INFERREL_BYTE_DOT_INL_H
#else
#define INFERREL_BYTE_DOT_INL_H
#endif

#include <bit>

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

// A quad is four consecutive values, which fill a 32-bit lane. A chain is a run of quads that is summed before the
// sub-scale is applied. Each primitive gives exactly sum((code - zero) * input), with inputs in [-127, 127].

/// Hides a running sum's origin from the optimiser, which would otherwise compute all the terms first and spill them.
template <class Vector>
HWY_INLINE Vector in_order(Vector sum) {
#if HWY_ARCH_X86 && HWY_COMPILER_GCC
  asm("" : "+v"(sum.raw));
#endif
  return sum;
}

/// For processors that sum a quad in one instruction.
template <BlockLayout Layout>
struct QuadDot {
  static constexpr int kChain = Layout.group / 4;
  static constexpr int kZero = Layout.zero;
  static constexpr int kTile = HWY_REGISTERS >= 32 ? 6 : 4;
  using Weights = VU8;
  using Sum = VI32;

  /// The sum's start, which removes the zero point, from the inputs' sums over the two halves of their quads.
  static int32_t offset(int32_t low_half, int32_t high_half) { return -kZero * (low_half + high_half); }
  static HWY_INLINE Weights weights(VU8 codes) { return codes; }
  /// Sub-scales come as pairs of 16 bits.
  static HWY_INLINE Sum first_of_pair(VI16 pair) { return hn::PromoteEvenTo(di32, pair); }
  static HWY_INLINE Sum second_of_pair(VI16 pair) { return hn::PromoteOddTo(di32, pair); }

  template <bool First>
  static HWY_INLINE Sum add(Sum sum, Weights codes, VI8 quad) {
    return hn::SumOfMulQuadAccumulate(di32, codes, quad, First && kZero == 0 ? hn::Zero(di32) : sum);
  }
  static HWY_INLINE VI32 total(Sum sum) { return sum; }
  static HWY_INLINE VI32 total(Sum sum, Sum sub_scale) { return hn::Mul(sum, sub_scale); }
};

/// For AVX2, which multiplies bytes into 16-bit sums of pairs. The sums stay 16 bits wide for as long as the true
/// result must fit; they may wrap on the way, since the zero point is removed first.
template <BlockLayout Layout>
struct PairDot {
  static constexpr int kLargest = std::max(Layout.zero, (1 << Layout.bits) - 1 - Layout.zero);
  static constexpr int kChain = std::min<int>(Layout.group / 4, std::bit_floor(32767U / (2 * 127 * kLargest)));
  static constexpr int kZero = Layout.zero;
  static constexpr int kTile = 6;
  using Weights = VU8;
  using Sum = VI16;

  static int32_t offset(int32_t low_half, int32_t high_half) {
    return static_cast<int32_t>(static_cast<uint16_t>(-kZero * low_half) | static_cast<uint32_t>(-kZero * high_half)
                                                                               << 16);
  }
  static HWY_INLINE Weights weights(VU8 codes) { return codes; }
  static HWY_INLINE Sum first_of_pair(VI16 pair) { return hn::DupEven(pair); }
  static HWY_INLINE Sum second_of_pair(VI16 pair) { return hn::DupOdd(pair); }

  template <bool First>
  static HWY_INLINE Sum add(Sum sum, Weights codes, VI8 quad) {
    const VI16 pairs = hn::SatWidenMulPairwiseAdd(di16, codes, quad);
    return in_order(First && kZero == 0 ? pairs : hn::Add(sum, pairs));
  }
  static HWY_INLINE VI32 total(Sum sum) { return total(sum, hn::Set(di16, 1)); }
  static HWY_INLINE VI32 total(Sum sum, Sum sub_scale) { return hn::WidenMulPairwiseAdd(di32, sum, sub_scale); }
};

/// For 8-bit codes on AVX2, where a pair's sum would saturate unless the weight's sign moves to the input.
template <BlockLayout Layout>
struct SignedPairDot : QuadDot<Layout> {
  static_assert(Layout.zero == 128);
  static constexpr int kZero = 0;
  static constexpr int kTile = 4;
  struct Weights {
    VI8 values;
    VU8 magnitudes;
  };

  static HWY_INLINE Weights weights(VU8 codes) {
    const VI8 values = hn::BitCast(di8, hn::Xor(codes, hn::Set(du8, 128)));
    return {values, hn::BitCast(du8, hn::Abs(values))};
  }
  template <bool First>
  static HWY_INLINE VI32 add(VI32 sum, Weights weights, VI8 quad) {
    const VI16 pairs =
        hn::SatWidenMulPairwiseAdd(di16, weights.magnitudes, hn::IfNegativeThenNegOrUndefIfZero(weights.values, quad));
    const VI32 quads = hn::WidenMulPairwiseAdd(di32, pairs, hn::Set(di16, 1));
    return in_order(First ? quads : hn::Add(sum, quads));
  }
};

#if HWY_TARGET == HWY_AVX2
template <BlockLayout Layout>
using ByteDot = std::conditional_t<Layout.bits == 8, SignedPairDot<Layout>, PairDot<Layout>>;
#else
template <BlockLayout Layout>
using ByteDot = QuadDot<Layout>;
#endif

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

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
// sub-scale is applied. Each primitive gives exactly sum((code - zero) * input), with inputs within kLargestInput.

/// Hides a running sum's origin from the optimiser, which would otherwise compute all the terms first and spill them.
template <class Vector>
HWY_INLINE Vector in_order(Vector sum) {
#if HWY_ARCH_X86 && HWY_COMPILER_GCC
  asm volatile("" : "+v"(sum.raw));
#endif
  return sum;
}

/// Four bytes in every lane.
template <class D>
HWY_INLINE hn::Vec<D> broadcast(D tag, const void* bytes) {
  // As a float, since that broadcast is a plain load on every processor.
  float word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return hn::BitCast(tag, hn::Set(df, word));
}

/// For processors that sum a quad in one instruction.
template <BlockLayout Layout>
struct QuadDot {
  static constexpr int kChain = Layout.group / 4;
  static constexpr int kTile = kLastResort ? 1 : HWY_REGISTERS >= 32 ? 6 : 4;
  static constexpr bool kHasOffset = Layout.zero != 0;
  static constexpr bool kHasOwnTerms = false;
  static constexpr int kLargestInput = 127;
  using Input = int8_t;
  using Weights = VU8;
  using Sum = VI32;

  /// Stores a vector of inputs, and returns what they add to their chain's offset.
  static HWY_INLINE VI32 store(VI32 inputs, Input* out) {
    constexpr hn::Rebind<Input, decltype(di32)> kNarrow;
    hn::StoreU(hn::DemoteTo(kNarrow, inputs), kNarrow, out);
    return hn::Mul(inputs, hn::Set(di32, -Layout.zero));
  }
  /// The start of a chain's sum, which removes the zero point.
  static HWY_INLINE int32_t offset(VI32 terms) { return hn::ReduceSum(di32, terms); }
  static HWY_INLINE Weights weights(VU8 codes) { return codes; }
  static HWY_INLINE VU8 codes(Weights weights) { return weights; }
  /// Sub-scales come as pairs of 16 bits.
  static HWY_INLINE Sum first_of_pair(VI16 pair) { return hn::PromoteEvenTo(di32, pair); }
  static HWY_INLINE Sum second_of_pair(VI16 pair) { return hn::PromoteOddTo(di32, pair); }

  /// For each vector of a panel.
  static HWY_INLINE void add(Sum* sums, const Weights* codes, const Input* quad) {
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v)
      sums[v] = hn::SumOfMulQuadAccumulate(di32, codes[v], broadcast(di8, quad), sums[v]);
  }
  static HWY_INLINE VI32 total(Sum sum) { return sum; }
  static HWY_INLINE VI32 total(Sum sum, Sum sub_scale) { return hn::Mul(sum, sub_scale); }
};

/// For AVX2, which multiplies bytes into 16-bit sums of pairs. The sums stay 16 bits wide for as long as the true
/// result must fit; they may wrap on the way, since the zero point is removed first.
template <BlockLayout Layout>
struct PairDot : QuadDot<Layout> {
  static constexpr int kLargest = std::max(Layout.zero, (1 << Layout.bits) - 1 - Layout.zero);
  static constexpr int kChain = std::min<int>(Layout.group / 4, std::bit_floor(32767U / (2 * 127 * kLargest)));
  static constexpr int kTile = 6;
  using Sum = VI16;

  /// One for each half of a quad.
  static HWY_INLINE int32_t offset(VI32 terms) {
    const auto in_low_half = hn::Eq(hn::And(hn::Iota(di32, 0), hn::Set(di32, 2)), hn::Zero(di32));
    const int32_t low = hn::ReduceSum(di32, hn::IfThenElseZero(in_low_half, terms));
    const int32_t high = hn::ReduceSum(di32, hn::IfThenZeroElse(in_low_half, terms));
    return (low & 0xFFFF) | high << 16;
  }
  static HWY_INLINE Sum first_of_pair(VI16 pair) { return hn::DupEven(pair); }
  static HWY_INLINE Sum second_of_pair(VI16 pair) { return hn::DupOdd(pair); }

  /// The products come first, which keeps the units a little busier.
  static HWY_INLINE void add(Sum* sums, const VU8* codes, const int8_t* quad) {
    const VI8 input = broadcast(di8, quad);
    Sum products[kPanelVectors];
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v)
      products[v] = in_order(hn::SatWidenMulPairwiseAdd(di16, codes[v], input));
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) sums[v] = in_order(hn::Add(sums[v], products[v]));
  }
  static HWY_INLINE VI32 total(Sum sum) { return total(sum, hn::Set(di16, 1)); }
  static HWY_INLINE VI32 total(Sum sum, Sum sub_scale) { return hn::WidenMulPairwiseAdd(di32, sum, sub_scale); }
};

/// For 8-bit codes on AVX2, where a pair of byte products would saturate. In 16 bits, Winograd's identity
///
///     w0 x0 + w1 x1 = (w0 + x1) (w1 + x0) - w0 w1 - x0 x1
///
/// trades half the multiplications for additions, which more of the processor's units can do. The last two terms are
/// the weights' and the inputs' own, and are summed once for each. That pays only for a full tile of expanded weights;
/// `add` is the plain sum, for the rest.
template <BlockLayout Layout>
struct WinogradDot : QuadDot<Layout> {
  /// Short blocks leave room in 32 bits for finer inputs.
  static constexpr int kLargestInput = Layout.values <= 32 ? 127 * 128 : 127;
  static constexpr int kTile = 4;
  static constexpr bool kHasOffset = false;
  static constexpr bool kHasOwnTerms = true;
  using Input = int16_t;
  struct Weights {
    VI16 even, odd;
  };

  static HWY_INLINE VI32 store(VI32 inputs, Input* out) {
    constexpr hn::Rebind<Input, decltype(di32)> kNarrow;
    hn::StoreU(hn::DemoteTo(kNarrow, hn::Per4LaneBlockShuffle<3, 1, 2, 0>(inputs)), kNarrow, out);
    return hn::Neg(hn::Mul(inputs, hn::OddEven(hn::Zero(di32), hn::DupOdd(inputs))));
  }
  static HWY_INLINE Weights weights(VU8 codes) {
    const auto pairs = hn::BitCast(du16, codes);
    const VI16 zero = hn::Set(di16, Layout.zero);
    return {hn::Sub(hn::BitCast(di16, hn::And(pairs, hn::Set(du16, 255))), zero),
            hn::Sub(hn::BitCast(di16, hn::ShiftRight<8>(pairs)), zero)};
  }
  static HWY_INLINE VU8 codes(Weights weights) {
    const VI16 zero = hn::Set(di16, Layout.zero);
    return hn::BitCast(du8, hn::Or(hn::Add(weights.even, zero), hn::ShiftLeft<8>(hn::Add(weights.odd, zero))));
  }
  static HWY_INLINE VI32 own_term(Weights codes) { return hn::WidenMulPairwiseAdd(di32, codes.even, codes.odd); }

  static HWY_INLINE void add(VI32* sums, const Weights* codes, const Input* quad) {
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) {
      sums[v] = in_order(hn::Add(sums[v], hn::WidenMulPairwiseAdd(di32, codes[v].even, broadcast(di16, quad))));
      sums[v] = in_order(hn::Add(sums[v], hn::WidenMulPairwiseAdd(di32, codes[v].odd, broadcast(di16, quad + 2))));
    }
  }
  static HWY_INLINE void add_with_own_terms(VI32* sums, const Weights* codes, const Input* quad) {
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) {
      const VI16 first = hn::Add(codes[v].even, broadcast(di16, quad + 2));
      const VI16 second = hn::Add(codes[v].odd, broadcast(di16, quad));
      sums[v] = in_order(hn::Add(sums[v], hn::WidenMulPairwiseAdd(di32, first, second)));
    }
  }
};

#if HWY_TARGET_IS_NEON
HWY_INLINE VI32 add_quads(VI32 sum, VI8 codes, VI8 inputs) {
#if HWY_TARGET == HWY_NEON
  // The intrinsic would need a compiler target that Highway does not have.
  asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(codes.raw), "w"(inputs.raw));
  return sum;
#else
  const int16x8_t low = vmull_s8(vget_low_s8(codes.raw), vget_low_s8(inputs.raw));
  return VI32(vpadalq_s16(sum.raw, vpaddq_s16(low, vmull_high_s8(codes.raw, inputs.raw))));
#endif
}

/// For ARM, which multiplies bytes of one signedness. Codes pass for signed ones; 8-bit codes are moved down first.
template <BlockLayout Layout>
struct SignedDot : QuadDot<Layout> {
  static constexpr int kShift = Layout.bits == 8 ? 128 : 0;
  static constexpr bool kHasOffset = Layout.zero != kShift;
  using Weights = VI8;

  static HWY_INLINE VI32 store(VI32 inputs, int8_t* out) {
    return hn::MulAdd(inputs, hn::Set(di32, kShift), QuadDot<Layout>::store(inputs, out));
  }
  static HWY_INLINE Weights weights(VU8 codes) { return hn::BitCast(di8, hn::Xor(codes, hn::Set(du8, kShift))); }
  static HWY_INLINE VU8 codes(Weights weights) { return hn::Xor(hn::BitCast(du8, weights), hn::Set(du8, kShift)); }

  static HWY_INLINE void add(VI32* sums, const Weights* codes, const int8_t* quad) {
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) sums[v] = add_quads(sums[v], codes[v], broadcast(di8, quad));
  }
};

template <BlockLayout Layout>
using ByteDot = SignedDot<Layout>;
#elif HWY_TARGET == HWY_AVX2
template <BlockLayout Layout>
using ByteDot = std::conditional_t<Layout.bits == 8, WinogradDot<Layout>, PairDot<Layout> >;
#else
template <BlockLayout Layout>
using ByteDot = QuadDot<Layout>;
#endif

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

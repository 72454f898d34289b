// Quantized weights as the kernels keep them: the file's bits, no more, permuted so that a lane is a row.

#if defined(INFERREL_PACKED_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INFERREL_PACKED_BLOCK_INL_H
#undef INFERREL_PACKED_BLOCK_INL_H
#else
#define INFERREL_PACKED_BLOCK_INL_H
#endif

#include "backends/cpu/kernels/byte_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

/// Quads of Bits-bit values for each row of a panel. A value is split into planes of 8, 4, 2 or 1 bits, and the quads
/// of a plane share bytes, so that a shift and a mask give one quad of all rows.
template <int Bits, int Quads>
struct BitPlanes {
  uint32_t words[Bits * Quads / 8][kPanelRows];

  /// A quad's part in the plane of some width: the bits `mask << shift` of each byte of `word`, which belong at
  /// `position` in the value.
  struct Field {
    int word, shift, position;
    uint32_t mask;
  };
  static constexpr Field field(int quad, int width) {
    const int position = Bits & ~(2 * width - 1);
    return {(position * Quads + quad * width) / 8, quad * width % 8, position, (1U << width) - 1};
  }

  HWY_INLINE void set(int64_t row, const void* values) {
    uint32_t quads[Quads];
    uint32_t packed[Bits * Quads / 8] = {};
    std::memcpy(quads, values, sizeof(quads));
    INFERREL_UNROLLED (int plane = 0; plane < 4; ++plane) {
      if ((Bits >> plane & 1) == 0) continue;
      INFERREL_UNROLLED (int quad = 0; quad < Quads; ++quad) {
        const Field part = field(quad, 1 << plane);
        packed[part.word] |= (quads[quad] >> part.position & part.mask * 0x01010101U) << part.shift;
      }
    }
    INFERREL_UNROLLED (int word = 0; word < Bits * Quads / 8; ++word) words[word][row] = packed[word];
  }

  /// Call it in an unrolled loop, so that the shifts are constants.
  HWY_INLINE VU8 get(int quad, int vector) const {
    constexpr int kWidest = std::bit_floor(unsigned{Bits});
    static_assert(std::popcount(unsigned{Bits}) <= 2);
    const VU8 low = get(field(quad, kWidest), vector);
    if constexpr (Bits == kWidest) return low;
    return hn::Or(low, get(field(quad, Bits - kWidest), vector));
  }

  HWY_INLINE VU8 get(Field part, int vector) const {
    auto bits = hn::BitCast(du16, hn::LoadU(du8, reinterpret_cast<const uint8_t*>(words[part.word] + vector * kLanes)));
    if (part.shift > part.position) bits = hn::ShiftRightSame(bits, part.shift - part.position);
    if (part.shift < part.position) bits = hn::ShiftLeftSame(bits, part.position - part.shift);
    return hn::And(hn::BitCast(du8, bits), hn::Set(du8, part.mask << part.position));
  }
};

/// Codes are kept in spans of this many quads, the fewest whose one-bit plane fills a word.
constexpr int kSpanQuads = 8;
constexpr int kSpanValues = 4 * kSpanQuads;

/// A block's scales, ready to multiply by.
template <BlockLayout Layout>
struct BlockScales {
  VF32 scale[kPanelVectors];
  VF32 min[kPanelVectors];
  ByteDot<Layout>::Sum sub_scales[Layout.groups()][kPanelVectors];
  VI32 own_terms[Layout.groups()][kPanelVectors];           ///< For a ByteDot that has them.
  VI16 sub_mins[(Layout.groups() + 1) / 2][kPanelVectors];  ///< In pairs, as `paired` orders them.

  HWY_INLINE void sum_own_terms(const auto& block) {
    using Dot = ByteDot<Layout>;
    if constexpr (Dot::kHasOwnTerms) {
      for (int group = 0; group < Layout.groups(); ++group) {
        INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) {
          VI32 sum = hn::Zero(di32);
          INFERREL_UNROLLED (int link = 0; link < Dot::kChain; ++link) {
            const int quad = group * Dot::kChain + link;
            sum = hn::Add(sum, Dot::own_term(block.weights(quad / kSpanQuads, quad % kSpanQuads, v)));
          }
          own_terms[group][v] = sum;
        }
      }
    }
  }
};

HWY_INLINE VI16 even_bytes(VI16 bytes) { return hn::ShiftRight<8>(hn::ShiftLeft<8>(bytes)); }
HWY_INLINE VI16 odd_bytes(VI16 bytes) { return hn::ShiftRight<8>(bytes); }

/// Where a group's 16-bit value goes when bytes are widened by taking the even ones, then the odd.
constexpr int paired(int group) { return (group & ~3) | (group & 1) << 1 | (group & 2) >> 1; }

/// A block decoded once for many rows of input. The tile reads it as it would a PackedBlock.
template <BlockLayout Layout>
struct ExpandedBlock {
  using Dot = ByteDot<Layout>;
  static constexpr int kSpans = ceil_div(Layout.values, kSpanValues);
  static constexpr int kQuads = std::min(kSpanQuads, Layout.values / 4);  ///< In a span.

  BlockScales<Layout> scales;
  Dot::Weights codes[kSpans][kQuads][kPanelVectors];

  HWY_INLINE Dot::Weights weights(int span, int quad, int vector) const { return codes[span][quad][vector]; }
  HWY_INLINE const BlockScales<Layout>& block_scales() const { return scales; }
  HWY_INLINE VU8 plain_codes(int span, int quad, int vector) const { return Dot::codes(codes[span][quad][vector]); }
};

/// One block of each row of a panel.
template <BlockLayout Layout>
struct PackedBlock {
  static constexpr BlockLayout kForm = Layout;
  static constexpr int kSpans = Layout.values / kSpanValues;
  static constexpr int kScaleQuads = Layout.sub_scale_bits ? Layout.groups() / 4 : 0;

  hwy::float16_t scales[Layout.has_min ? 2 : 1][kPanelRows];  ///< The scale, then the min.
  /// The sub-scales, then the sub-mins.
  [[no_unique_address]] std::conditional_t<Layout.sub_scale_bits != 0, BitPlanes<Layout.sub_scale_bits, 4>,
                                           std::monostate> sub_scales;
  BitPlanes<Layout.bits, kSpanQuads> spans[kSpans];

  HWY_INLINE void set(int64_t row, const Block& block) {
    scales[0][row] = hwy::BitCastScalar<hwy::float16_t>(block.scale);
    if constexpr (Layout.has_min) scales[1][row] = hwy::BitCastScalar<hwy::float16_t>(block.min);
    if constexpr (Layout.sub_scale_bits != 0) {
      static_assert(Layout.groups() * (Layout.has_min ? 2 : 1) == 16);
      std::array bytes = block.sub_scales;
      if constexpr (Layout.has_min) std::memcpy(&bytes[Layout.groups()], block.sub_mins.data(), Layout.groups());
      sub_scales.set(row, bytes.data());
    }
    for (int span = 0; span < kSpans; ++span) spans[span].set(row, &block.codes[span * kSpanValues]);
  }

  HWY_INLINE void fetch_ahead(int span) const {
    constexpr int64_t kShare = ceil_div(sizeof(*this), kSpans);
    prefetch(this, kPrefetchBytes + span * kShare, kShare);
  }

  HWY_INLINE VU8 plain_codes(int span, int quad, int vector) const { return spans[span].get(quad, vector); }
  HWY_INLINE ByteDot<Layout>::Weights weights(int span, int quad, int vector) const {
    return ByteDot<Layout>::weights(plain_codes(span, quad, vector));
  }

  HWY_INLINE BlockScales<Layout> block_scales() const {
    using Dot = ByteDot<Layout>;
    BlockScales<Layout> out;
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) {
      out.scale[v] = load_floats(scales[0] + v * kLanes);
      if constexpr (Layout.has_min) out.min[v] = load_floats(scales[1] + v * kLanes);
      if constexpr (kScaleQuads != 0) {
        INFERREL_UNROLLED (int quad = 0; quad < kScaleQuads; ++quad) {
          const VI16 bytes = hn::BitCast(di16, sub_scales.get(quad, v));
          out.sub_scales[4 * quad][v] = Dot::first_of_pair(even_bytes(bytes));
          out.sub_scales[4 * quad + 1][v] = Dot::first_of_pair(odd_bytes(bytes));
          out.sub_scales[4 * quad + 2][v] = Dot::second_of_pair(even_bytes(bytes));
          out.sub_scales[4 * quad + 3][v] = Dot::second_of_pair(odd_bytes(bytes));
          if constexpr (Layout.has_min) {
            const VI16 mins = hn::BitCast(di16, sub_scales.get(kScaleQuads + quad, v));
            out.sub_mins[2 * quad][v] = even_bytes(mins);
            out.sub_mins[2 * quad + 1][v] = odd_bytes(mins);
          }
        }
      }
    }
    out.sum_own_terms(*this);
    return out;
  }
};

/// Writes the weights of a packed or an expanded block as floats, [Layout.values][kPanelRows].
template <BlockLayout Layout, template <BlockLayout> class Weights>
HWY_NOINLINE void write_floats(const Weights<Layout>& block, float* HWY_RESTRICT out) {
  constexpr int kQuads = ExpandedBlock<Layout>::kQuads;
  const auto times_half = [](VF32 factor, auto pairs, bool high) HWY_ATTR {
    const VI32 lanes = hn::BitCast(di32, pairs);
    return hn::Mul(factor, hn::ConvertTo(df, hn::ShiftRight<16>(high ? lanes : hn::ShiftLeft<16>(lanes))));
  };
  const BlockScales<Layout>& scales = block.block_scales();
  for (int span = 0; span < ExpandedBlock<Layout>::kSpans; ++span) {
    for (int v = 0; v < kPanelVectors; ++v) {
      INFERREL_UNROLLED (int quad = 0; quad < kQuads; ++quad) {
        VF32 step = scales.scale[v];
        VF32 min = Layout.has_min ? scales.min[v] : hn::Zero(df);
        if constexpr (Layout.sub_scale_bits != 0) {
          const int group = span * (kSpanValues / Layout.group) + 4 * quad / Layout.group;
          step = times_half(step, scales.sub_scales[group][v], false);
          if constexpr (Layout.has_min) min = times_half(min, scales.sub_mins[paired(group) / 2][v], paired(group) % 2);
        }
        VI32 codes = hn::BitCast(di32, block.plain_codes(span, quad, v));
        INFERREL_UNROLLED (int column = 0; column < 4; ++column) {
          const VI32 level = hn::Sub(hn::And(codes, hn::Set(di32, 255)), hn::Set(di32, Layout.zero));
          hn::StoreU(hn::Sub(hn::Mul(hn::ConvertTo(df, level), step), min), df,
                     out + (span * kSpanValues + 4 * quad + column) * kPanelRows + v * kLanes);
          codes = hn::ShiftRight<8>(codes);
        }
      }
    }
  }
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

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

  /// Calls body(word, shift, position, mask) for each plane: its part of the quad is the bits `mask << shift` of each
  /// byte of that word, and belongs at `position` in the value.
  template <int Quad>
  static HWY_INLINE void for_each_plane(const auto& body) {
    unrolled<4>([&](auto index) HWY_ATTR {
      constexpr int kWidth = 8 >> index;
      constexpr int kPosition = Bits & ~(2 * kWidth - 1);
      if constexpr ((Bits & kWidth) != 0) {
        body((kPosition * Quads + Quad * kWidth) / 8, std::integral_constant<int, Quad * kWidth % 8>{},
             std::integral_constant<int, kPosition>{}, (1U << kWidth) - 1);
      }
    });
  }

  HWY_INLINE void set(int64_t row, const void* values) {
    uint32_t quads[Quads];
    uint32_t packed[Bits * Quads / 8] = {};
    std::memcpy(quads, values, sizeof(quads));
    unrolled<Quads>([&](auto quad) HWY_ATTR {
      for_each_plane<quad>([&](int word, int shift, int position, uint32_t mask) {
        packed[word] |= (quads[quad] >> position & mask * 0x01010101U) << shift;
      });
    });
    unrolled<Bits * Quads / 8>([&](auto word) HWY_ATTR { words[word][row] = packed[word]; });
  }

  template <int Quad>
  HWY_INLINE VU8 get(int vector) const {
    VU8 values = hn::Zero(du8);
    for_each_plane<Quad>([&](int word, auto shift, auto position, uint32_t mask) HWY_ATTR {
      auto bits = hn::BitCast(du16, hn::LoadU(du8, reinterpret_cast<const uint8_t*>(words[word] + vector * kLanes)));
      if constexpr (shift > position) bits = hn::ShiftRight<shift - position>(bits);
      if constexpr (shift < position) bits = hn::ShiftLeft<position - shift>(bits);
      values = hn::OrAnd(values, hn::BitCast(du8, bits), hn::Set(du8, mask << position));
    });
    return values;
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
  typename ByteDot<Layout>::Sum sub_scales[Layout.groups()][kPanelVectors];
  VI16 sub_mins[(Layout.groups() + 1) / 2][kPanelVectors];  ///< In pairs, as `paired` orders them.
};

/// Where a group's 16-bit value goes when bytes are widened by taking the even ones, then the odd.
constexpr int paired(int group) { return (group & ~3) | (group & 1) << 1 | (group & 2) >> 1; }

/// One block of each row of a panel.
template <BlockLayout Layout>
struct PackedBlock {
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

  template <int Quad>
  HWY_INLINE typename ByteDot<Layout>::Weights weights(int span, int vector) const {
    return ByteDot<Layout>::weights(spans[span].template get<Quad>(vector));
  }

  /// The even and the odd bytes of a quad of sub-scales or sub-mins, as 16 bits.
  template <int Quad>
  HWY_INLINE std::pair<VI16, VI16> widened_sub_scales(int vector) const {
    const VI16 bytes = hn::BitCast(di16, sub_scales.template get<Quad>(vector));
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(bytes)), hn::ShiftRight<8>(bytes)};
  }

  HWY_INLINE BlockScales<Layout> block_scales() const {
    using Dot = ByteDot<Layout>;
    BlockScales<Layout> out;
    unrolled<kPanelVectors>([&](auto v) HWY_ATTR {
      out.scale[v] = load_floats(scales[0] + v * kLanes);
      if constexpr (Layout.has_min) out.min[v] = load_floats(scales[1] + v * kLanes);
      unrolled<kScaleQuads>([&](auto quad) HWY_ATTR {
        const auto [even, odd] = widened_sub_scales<quad>(v);
        out.sub_scales[4 * quad][v] = Dot::first_of_pair(even);
        out.sub_scales[4 * quad + 1][v] = Dot::first_of_pair(odd);
        out.sub_scales[4 * quad + 2][v] = Dot::second_of_pair(even);
        out.sub_scales[4 * quad + 3][v] = Dot::second_of_pair(odd);
        if constexpr (Layout.has_min) {
          std::tie(out.sub_mins[2 * quad][v], out.sub_mins[2 * quad + 1][v]) =
              widened_sub_scales<kScaleQuads + quad>(v);
        }
      });
    });
    return out;
  }

  /// The weights as floats, [Layout.values][kPanelRows].
  HWY_FLATTEN void to_floats(float* out) const {
    for (int v = 0; v < kPanelVectors; ++v) {
      VF32 factors[2][Layout.groups()];
      for (int part = 0; part < (Layout.has_min ? 2 : 1); ++part) {
        std::ranges::fill(factors[part], load_floats(scales[part] + v * kLanes));
      }
      unrolled<kScaleQuads ? 16 : 0>([&](auto index) HWY_ATTR {
        const VI32 quad = hn::BitCast(di32, sub_scales.template get<index / 4>(v));
        VF32& factor = factors[index / Layout.groups()][index % Layout.groups()];
        factor = hn::Mul(factor, hn::ConvertTo(df, hn::ShiftRight<24>(hn::ShiftLeft<24 - index % 4 * 8>(quad))));
      });
      for (int span = 0; span < kSpans; ++span) {
        unrolled<kSpanQuads>([&](auto quad) HWY_ATTR {
          const int first = span * kSpanValues + 4 * quad;
          VI32 codes = hn::BitCast(di32, spans[span].template get<quad>(v));
          for (int column = first; column < first + 4; ++column, codes = hn::ShiftRight<8>(codes)) {
            const VI32 code = hn::Sub(hn::And(codes, hn::Set(di32, 255)), hn::Set(di32, Layout.zero));
            VF32 weight = hn::Mul(hn::ConvertTo(df, code), factors[0][first / Layout.group]);
            if constexpr (Layout.has_min) weight = hn::Sub(weight, factors[1][first / Layout.group]);
            hn::StoreU(weight, df, out + column * kPanelRows + v * kLanes);
          }
        });
      }
    }
  }
};

/// A block decoded once for many rows of input. The kernel reads it as it would a PackedBlock.
template <BlockLayout Layout>
struct ExpandedBlock {
  BlockScales<Layout> scales;
  typename ByteDot<Layout>::Weights codes[PackedBlock<Layout>::kSpans][kSpanQuads][kPanelVectors];

  HWY_FLATTEN void set(const PackedBlock<Layout>& packed) {
    scales = packed.block_scales();
    for (int span = 0; span < PackedBlock<Layout>::kSpans; ++span) {
      unrolled<kSpanQuads * kPanelVectors>([&](auto i) HWY_ATTR {
        codes[span][i / kPanelVectors][i % kPanelVectors] =
            packed.template weights<i / kPanelVectors>(span, i % kPanelVectors);
      });
    }
  }

  template <int Quad>
  HWY_INLINE typename ByteDot<Layout>::Weights weights(int span, int vector) const {
    return codes[span][Quad][vector];
  }
  HWY_INLINE const BlockScales<Layout>& block_scales() const { return scales; }
};

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Weights of the types that have no tile of their own. They too keep the file's bits and no more, with a lane for each
// row, and are expanded into one of the shared forms whenever they are used.

#if defined(INFERREL_COMPACT_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INFERREL_COMPACT_BLOCK_INL_H
#undef INFERREL_COMPACT_BLOCK_INL_H
#else
#define INFERREL_COMPACT_BLOCK_INL_H
#endif

#include "backends/cpu/kernels/quantized_panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

using VU16 = hn::Vec<decltype(du16)>;

template <int Bits>
struct BitString {
  /// Sixteen bits in each. The spare one lets `put` always write two.
  uint32_t words[ceil_div(Bits, 16) + 1] = {};

  /// The low `width` bits of `value`, at most 16.
  HWY_INLINE void put(unsigned offset, int width, uint32_t value) {
    const uint32_t bits = (value & ((1U << width) - 1)) << offset % 16;
    words[offset / 16] |= bits;
    words[offset / 16 + 1] |= bits >> 16;
  }
};

/// A string of bits for each row of a panel, in 16-bit words. One vector of those holds the whole panel: its even
/// lanes are the rows of the panel's first vector, and its odd lanes those of the second.
template <int Bits>
struct BitStrings {
  static_assert(kPanelVectors == 2);
  static constexpr int kWords = ceil_div(Bits, 16);

  uint16_t words[kWords][kPanelRows];

  HWY_INLINE void set(int64_t row, const BitString<Bits>& bits) {
    for (int word = 0; word < kWords; ++word) words[word][row % kLanes * 2 + row / kLanes] = bits.words[word];
  }

  /// `offset` counts from the start of `first_word`.
  HWY_INLINE VU16 get(unsigned offset, int width, unsigned first_word = 0) const {
    const auto* word = words + first_word + offset / 16;
    const int shift = offset % 16;
    VU16 bits = hn::ShiftRightSame(hn::LoadU(du16, word[0]), shift);
    if (shift + width > 16) bits = hn::Or(bits, hn::ShiftLeftSame(hn::LoadU(du16, word[1]), 16 - shift));
    return hn::And(bits, hn::Set(du16, (1U << width) - 1));
  }
};

/// One vector of the panel, from what BitStrings::get gives.
HWY_INLINE VI32 widen(VU16 values, int v) {
  const auto pairs = hn::BitCast(hn::RebindToUnsigned<decltype(di32)>(), values);
  return hn::BitCast(di32, v == 0 ? hn::ShiftRight<16>(hn::ShiftLeft<16>(pairs)) : hn::ShiftRight<16>(pairs));
}

/// The same, with a second value in the high half of each lane.
HWY_INLINE VI32 widen(VU16 low, VU16 high, int v) { return hn::Or(widen(low, v), hn::ShiftLeft<16>(widen(high, v))); }

/// The codebook's entries for one vector of the panel, from indices as BitStrings::get gives them.
HWY_INLINE VI32 look_up(const uint32_t* entries, const uint16_t* indices, int v) {
#if HWY_TARGET == HWY_AVX2
  // Loads and blends, since many processors of this age run a gather in slow microcode.
  constexpr hn::Repartition<int64_t, decltype(di32)> kPairs;
  const auto pair = [&](int lane) HWY_ATTR {
    return hn::BitCast(kPairs, hn::OddEven(broadcast(di32, &entries[indices[2 * lane + 2 + v]]),
                                           broadcast(di32, &entries[indices[2 * lane + v]])));
  };
  return hn::BitCast(di32, hn::ConcatUpperLower(kPairs, hn::OddEven(pair(6), pair(4)), hn::OddEven(pair(2), pair(0))));
#else
  return hn::GatherIndex(di32, reinterpret_cast<const int32_t*>(entries), widen(hn::Load(du16, indices), v));
#endif
}

/// Turns a layout's codes into those of its form, which stand for the same levels.
template <BlockLayout Layout>
struct Recoder {
  static constexpr int kZero = form_of(Layout).zero;
  static constexpr LevelTable kTable = level_table(Layout);

  VU8 table;

  HWY_INLINE Recoder()
      : table(hn::Add(hn::BitCast(du8, hn::LoadDup128(di8, kTable.levels.data())), hn::Set(du8, kZero))) {}
  HWY_INLINE VU8 operator()(VU8 codes) const {
    if constexpr (Layout.has_level_table()) return hn::TableLookupBytes(table, codes);
    return kZero == Layout.zero ? codes : hn::Add(codes, hn::Set(du8, kZero - Layout.zero));
  }
};

// Three ways to keep a block's codes. Each takes kStringBits at the start of the block's BitStrings. Its `expand`
// calls emit(span, quad, v, codes) for every vector.

template <BlockLayout Layout>
struct PlainCodes {
  static constexpr int kSpans = Layout.values / kSpanValues;
  static constexpr int kStringBits = 0;

  BitPlanes<Layout.bits, kSpanQuads> spans[kSpans];

  HWY_INLINE void set(int64_t row, const Block& block, auto& /*string*/) {
    for (int span = 0; span < kSpans; ++span) spans[span].set(row, &block.codes[span * kSpanValues]);
  }

  HWY_INLINE void expand(const auto& /*strings*/, const auto& emit) const {
    for (int span = 0; span < kSpans; ++span) {
      const auto planes = spans[span];  // A copy, which stays in registers across the stores.
      INFERREL_UNROLLED (int i = 0; i < kSpanQuads * kPanelVectors; ++i) {
        emit(span, i / kPanelVectors, i % kPanelVectors, planes.get(i / kPanelVectors, i % kPanelVectors));
      }
    }
  }
};

/// Five quads share a word. Each byte is a fraction of 256, whose digits in base three are the codes.
template <BlockLayout Layout>
struct TernaryCodes {
  static constexpr unsigned kDigits = 5;
  static constexpr unsigned kQuads = Layout.values / 4;
  static constexpr unsigned kWords = ceil_div(kQuads, kDigits);
  static constexpr int kStringBits = 0;

  int8_t fractions[kWords][4 * kPanelRows];  ///< Less 128, since vectors compare signed bytes.

  HWY_INLINE void set(int64_t row, const Block& block, auto& /*string*/) {
    for (unsigned word = 0; word < kWords; ++word) {
      uint32_t numbers = 0;  // One in each byte.
      for (unsigned quad = word * kDigits; quad < (word + 1) * kDigits; ++quad) {
        uint32_t digits = 0;
        if (quad < kQuads) std::memcpy(&digits, &block.codes[4 * quad], sizeof(digits));
        numbers = 3 * numbers + digits;
      }
      for (int i = 0; i < 4; ++i) fractions[word][4 * row + i] = ((numbers >> 8 * i & 255) * 256 + 242) / 243 - 128;
    }
  }

  HWY_INLINE void expand(const auto& /*strings*/, const auto& emit) const {
    for (int v = 0; v < kPanelVectors; ++v) {
      VI8 rest = hn::Zero(di8);
      INFERREL_UNROLLED (unsigned quad = 0; quad < kQuads; ++quad) {
        // Tripling drops the first digit, and modulo 256 it keeps the bias.
        rest = quad % kDigits == 0 ? hn::LoadU(di8, fractions[quad / kDigits] + 4 * v * kLanes)
                                   : hn::Add(rest, hn::Add(rest, rest));
        const VI8 from_one = hn::VecFromMask(di8, hn::Gt(rest, hn::Set(di8, 256 / 3 - 128)));
        const VI8 from_two = hn::VecFromMask(di8, hn::Gt(rest, hn::Set(di8, 512 / 3 - 128)));
        emit(quad / kSpanQuads, quad % kSpanQuads, v, hn::BitCast(du8, hn::Neg(hn::Add(from_one, from_two))));
      }
    }
  }
};

/// Indices into a codebook, then signs. An octet is two quads, and its eight codes fill a lane as an entry's do.
/// Shifted left by 3 - o, a span's word of signs has those of octet o where its codes want them.
template <BlockLayout Layout>
struct IndexedCodes {
  static constexpr Indexing kIndexing = Layout.indexing;
  static constexpr int kSpans = Layout.values / kSpanValues;
  static constexpr int kOctets = kSpanQuads / 2;
  static constexpr int kIndices = Layout.values / kIndexing.width;
  static constexpr int kFirstSign = kIndices * kIndexing.bits;
  static constexpr int kStringBits = kFirstSign + kSpans * kIndexing.signs;
  static constexpr int kLowSigns = std::min(kIndexing.signs, 16);
  static constexpr int kHighSigns = kIndexing.signs - kLowSigns;

  HWY_INLINE void set(int64_t /*row*/, const Block& block, auto& string) {
#pragma GCC unroll 8
    for (int i = 0; i < kIndices; ++i) string.put(i * kIndexing.bits, kIndexing.bits, block.indices[i]);
    for (int span = 0; span < kSpans; ++span) {
      uint32_t quads[kSpanQuads];
      std::memcpy(quads, &block.codes[span * kSpanValues], sizeof(quads));
      uint32_t signs = 0;
      INFERREL_UNROLLED (int quad = 0; quad < kSpanQuads; ++quad) {
        signs |= (quads[quad] >> 3 & 0x01010101) << (quad % 2 * 4 + quad / 2);
      }
      string.put(kFirstSign + span * kIndexing.signs, kLowSigns, signs);
      if (kHighSigns > 0) string.put(kFirstSign + span * kIndexing.signs + 16, kHighSigns, signs >> 16);
    }
  }

  /// A span's word of signs, with the bits that were not stored made up again.
  static HWY_INLINE VI32 signs_of(const auto& strings, unsigned span, int v) {
    const unsigned first = kFirstSign + span * kIndexing.signs;
    const VU16 low = strings.get(first, kLowSigns);
    if constexpr (kIndexing.signs == 1) return hn::Neg(widen(low, v));
    if constexpr (kIndexing.signs == kOctets) return hn::Mul(widen(low, v), hn::Set(di32, 0x11111111));
    const VI32 signs = widen(low, strings.get(first + 16, kHighSigns), v);
    if constexpr (kIndexing.signs == kSpanValues) return signs;
    VI32 parities = hn::Xor(signs, hn::ShiftLeft<16>(signs));
    parities = hn::Xor(parities, hn::ShiftLeft<8>(parities));
    parities = hn::Xor(parities, hn::ShiftLeft<4>(parities));
    return hn::OrAnd(signs, parities, hn::Set(di32, ~0x0FFFFFFF));
  }

  HWY_INLINE void expand(const auto& strings, const auto& emit) const {
    constexpr int kOctetEntries = 8 / kIndexing.width;
    const uint32_t* entries = entries_of(kIndexing.codebook).data();
    HWY_ALIGN uint16_t indices[kIndices][kPanelRows];
    for (unsigned first = 0; first < kIndices; first += 16) {
      // Sixteen indices fill whole words, so these shifts are constants.
      INFERREL_UNROLLED (unsigned i = 0; i < 16; ++i) {
        hn::Store(strings.get(i * kIndexing.bits, kIndexing.bits, first / 16 * kIndexing.bits), du16,
                  indices[first + i]);
      }
    }
    const VI32 sign_bits = hn::BitCast(di32, hn::Set(du8, 0x88));
    const VU8 low_half = hn::Set(du8, 0x0F);
    for (unsigned span = 0; span < kSpans; ++span) {
      VI32 signs[kPanelVectors] = {signs_of(strings, span, 0), signs_of(strings, span, 1)};
      for (int octet = kOctets - 1; octet >= 0; --octet) {
        const auto* index = indices + (span * kOctets + octet) * kOctetEntries;
        INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) {
          VI32 codes = hn::OrAnd(look_up(entries, index[0], v), signs[v], sign_bits);
          if constexpr (kOctetEntries == 2) codes = hn::Or(codes, hn::ShiftLeft<4>(look_up(entries, index[1], v)));
          emit(span, 2 * octet, v, hn::And(hn::BitCast(du8, codes), low_half));
          emit(span, 2 * octet + 1, v, hn::And(hn::BitCast(du8, hn::ShiftRight<4>(codes)), low_half));
          signs[v] = hn::ShiftLeft<1>(signs[v]);
        }
      }
    }
  }
};

template <BlockLayout Layout>
using CodesOf =
    std::conditional_t<Layout.has_codebook(), IndexedCodes<Layout>,
                       std::conditional_t<Layout.levels == Levels::ternary, TernaryCodes<Layout>, PlainCodes<Layout>>>;

/// E4M3 without its sign. NaN counts as 0.
HWY_INLINE VF32 e4m3_to_floats(VI32 bytes) {
  const VI32 bits = hn::And(bytes, hn::Set(di32, 0x7F));
  const VI32 normal = hn::Add(hn::ShiftLeft<20>(bits), hn::Set(di32, (127 - 7) << 23));
  const VI32 subnormal = hn::BitCast(di32, hn::Mul(hn::ConvertTo(df, bits), hn::Set(df, 0x1p-9F)));
  const VI32 value = hn::IfThenElse(hn::Lt(bits, hn::Set(di32, 8)), subnormal, normal);
  return hn::BitCast(df, hn::IfThenZeroElse(hn::Eq(bytes, hn::Set(di32, 0x7F)), value));
}

/// A member that takes no room unless `Present`. Absent members need types of their own to share an address.
template <bool Present, class T>
using Optional = std::conditional_t<Present, T, std::type_identity<T>>;

/// One block of each row of a panel.
template <BlockLayout Layout>
class CompactBlock {
 public:
  static constexpr BlockLayout kForm = form_of(Layout);
  static constexpr int kFormBlocks = Layout.values / kForm.values;

  HWY_INLINE void set(int64_t row, const Block& block) {
    if constexpr (kHasScale)
      scales_[0][row] = hwy::BitCastScalar<Scale>(static_cast<hwy::MakeUnsigned<Scale>>(block.scale));
    if constexpr (Layout.has_min) scales_[1][row] = hwy::BitCastScalar<Scale>(block.min);
    BitString<kStringBits> string;
    codes_.set(row, block, string);
    INFERREL_UNROLLED (int group = 0; group < kGroups; ++group) {
      const int stored = block.sub_scales[group] >> (Layout.sub_scale_format == SubScaleFormat::odd ? 1 : 0);
      string.put(offset_of(group), Layout.sub_scale_bits, stored + kBias);
      if constexpr (Layout.has_min)
        string.put(offset_of(kGroups + group), Layout.sub_scale_bits, block.sub_mins[group]);
    }
    if constexpr (kStringBits > 0) strings_.set(row, string);
  }

  static constexpr bool kHasCursor = std::is_same_v<CodesOf<Layout>, PlainCodes<Layout>> && kForm.values >= kSpanValues;

  /// Lets a tile read such blocks where they are, as if it were a pointer to blocks of the form.
  struct Cursor {
    static constexpr int kSpans = kForm.values / kSpanValues;

    const CompactBlock* first;
    unsigned index = 0;

    HWY_INLINE void operator++() { ++index; }
    HWY_INLINE const Cursor& operator*() const { return *this; }
    HWY_INLINE const Cursor* operator->() const { return this; }

    HWY_INLINE BlockScales<kForm> block_scales() const {
      BlockScales<kForm> out;
      first[index / kFormBlocks].expand_scales(index % kFormBlocks, out);
      return out;
    }
    HWY_INLINE auto weights(int span, int quad, int v) const {
      return ByteDot<kForm>::weights(Recoder<Layout>()(planes(span).get(quad, v)));
    }
    HWY_INLINE void fetch_ahead(int span) const {
      constexpr int64_t kShare = ceil_div(sizeof(CompactBlock), kFormBlocks * kSpans);
      prefetch(first + index / kFormBlocks, kPrefetchBytes + (index % kFormBlocks * kSpans + span) * kShare, kShare);
    }
    HWY_INLINE const auto& planes(int span) const {
      return first[index / kFormBlocks].codes_.spans[index % kFormBlocks * kSpans + span];
    }
  };

  /// Fills kFormBlocks blocks.
  HWY_INLINE void expand(ExpandedBlock<kForm>* HWY_RESTRICT out) const {
    prefetch(this, kPrefetchBytes, sizeof(*this));
    const Recoder<Layout> recode;
    codes_.expand(strings_, [&](unsigned span, unsigned quad, int v, VU8 codes) HWY_ATTR {
      // Only a form with blocks shorter than a span splits one.
      const unsigned block = span * kSpanValues / kForm.values + 4 * quad / kForm.values;
      out[block].codes[span % ExpandedBlock<kForm>::kSpans][quad % (kForm.values / 4)][v] =
          ByteDot<kForm>::weights(recode(codes));
    });
    INFERREL_UNROLLED (int block = 0; block < kFormBlocks; ++block) expand_scales(block, out[block].scales);
    for (int block = 0; block < kFormBlocks; ++block) out[block].scales.sum_own_terms(out[block]);
  }

 private:
  using Scale = std::conditional_t<Layout.scale_format == ScaleFormat::f16, hwy::float16_t, uint8_t>;
  static constexpr bool kHasScale = Layout.scale_format != ScaleFormat::none;
  static constexpr int kParts = Layout.has_min ? 2 : 1;
  static constexpr int kGroups = Layout.sub_scale_bits > 0 ? Layout.groups() : 0;
  static constexpr int kBias = Layout.sub_scale_format == SubScaleFormat::integer ? 1 << Layout.sub_scale_bits >> 1 : 0;
  static constexpr int kStringBits = CodesOf<Layout>::kStringBits + kParts * kGroups * Layout.sub_scale_bits;
  static constexpr float kUnit = level_table(Layout).unit;

  /// In the strings, of the sub-scales and then the sub-mins.
  static constexpr unsigned offset_of(int index) {
    return CodesOf<Layout>::kStringBits + index * Layout.sub_scale_bits;
  }
  HWY_INLINE VU16 stored(int index) const { return strings_.get(offset_of(index), Layout.sub_scale_bits); }

  /// With the levels' unit.
  HWY_INLINE VF32 scale(int v) const {
    if constexpr (Layout.scale_format == ScaleFormat::f16) {
      return hn::Mul(load_floats(scales_[0].data() + v * kLanes), hn::Set(df, kUnit));
    } else if constexpr (Layout.scale_format == ScaleFormat::power_of_two) {
      // 2^(e - 128). The second term is the larger only where that is subnormal, for e = 0 and 1.
      static_assert(kUnit == 0.5F);
      const VI32 e = hn::PromoteTo(di32, hn::LoadU(hn::Rebind<uint8_t, decltype(di32)>(), &scales_[0][v * kLanes]));
      const VI32 one = hn::Set(di32, 1);
      return hn::BitCast(df, hn::Max(hn::ShiftLeft<23>(hn::Sub(e, one)), hn::ShiftLeft<21>(hn::Add(e, one))));
    } else {
      return hn::Set(df, kUnit);
    }
  }

  /// An integer sub-scale.
  HWY_INLINE VI16 sub_scale(int group) const {
    const VI16 bits = hn::BitCast(di16, stored(group));
    if constexpr (Layout.sub_scale_format == SubScaleFormat::odd) return hn::Add(hn::Add(bits, bits), hn::Set(di16, 1));
    return hn::Sub(bits, hn::Set(di16, kBias));
  }

  /// Of one block of the form.
  HWY_INLINE void expand_scales(int block, BlockScales<kForm>& out) const {
    if constexpr (kForm.sub_scale_bits > 0) {
      expand_two_level_scales(out);
    } else {
      expand_flat_scales(block, out);
    }
  }

  HWY_INLINE void expand_two_level_scales(BlockScales<kForm>& out) const {
    constexpr int kRepeats = Layout.group / kForm.group;
    INFERREL_UNROLLED (int group = 0; group < kGroups; ++group) {
      const VI16 pairs = sub_scale(group);
      INFERREL_UNROLLED (int repeat = 0; repeat < kRepeats; ++repeat) {
        out.sub_scales[group * kRepeats + repeat][0] = ByteDot<kForm>::first_of_pair(pairs);
        out.sub_scales[group * kRepeats + repeat][1] = ByteDot<kForm>::second_of_pair(pairs);
      }
    }
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) {
      out.scale[v] = scale(v);
      if constexpr (Layout.has_min) {
        out.min[v] = load_floats(scales_[1].data() + v * kLanes);
        INFERREL_UNROLLED (int pair = 0; pair < kGroups / 2; ++pair) {
          const VI32 mins = widen(stored(kGroups + paired(2 * pair)), stored(kGroups + paired(2 * pair + 1)), v);
          out.sub_mins[pair][v] = hn::BitCast(di16, mins);
        }
      }
    }
  }

  /// Each block of the form takes a product of scale and sub-scale.
  HWY_INLINE void expand_flat_scales(int block, BlockScales<kForm>& out) const {
    static_assert(!Layout.has_min && (kGroups == 0 || kGroups == kFormBlocks));
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) {
      out.scale[v] = scale(v);
      if constexpr (Layout.sub_scale_format == SubScaleFormat::e4m3) {
        out.scale[v] = hn::Mul(out.scale[v], e4m3_to_floats(widen(stored(block), v)));
      } else if constexpr (kGroups > 0) {
        const VI16 pairs = sub_scale(block);
        const VI32 values = v == 0 ? hn::PromoteEvenTo(di32, pairs) : hn::PromoteOddTo(di32, pairs);
        out.scale[v] = hn::Mul(out.scale[v], hn::ConvertTo(df, values));
      }
    }
  }

  /// The scale, then the min.
  [[no_unique_address]] Optional<kHasScale, std::array<std::array<Scale, kPanelRows>, kParts>> scales_;
  [[no_unique_address]] Optional<(kStringBits > 0), BitStrings<kStringBits>> strings_;
  [[no_unique_address]] CodesOf<Layout> codes_;
};

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The inner loop of every product with quantized weights, and the 8-bit input that it takes.

#if defined(INFERREL_QUANTIZED_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INFERREL_QUANTIZED_TILE_INL_H
#undef INFERREL_QUANTIZED_TILE_INL_H
#else
#define INFERREL_QUANTIZED_TILE_INL_H
#endif

#include "backends/cpu/kernels/packed_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

/// Columns whose expanded weights fill about a quarter of the first-level cache.
template <BlockLayout Layout>
constexpr int64_t kChunkValues = 8192 / std::max<int64_t>(kPanelRows, 16) / sizeof(typename ByteDot<Layout>::Input);
template <BlockLayout Layout>
constexpr int64_t kChunkBlocks = kChunkValues<Layout> / Layout.values;

/// Inputs of more than 8 bits are finer with one scale for a whole chunk than bytes are with one for each block, and
/// that scale is then applied once.
template <BlockLayout Layout>
constexpr bool kScalePerChunk = ByteDot<Layout>::kLargestInput > 127;

/// A block of input as integers and a scale, with the sums that remove the weights' zero point and min.
template <BlockLayout Layout>
struct InputBlock {
  using Dot = ByteDot<Layout>;
  static constexpr int kChainValues = 4 * Dot::kChain;

  float scale;
  Dot::Input values[Layout.values];
  [[no_unique_address]] std::array<int32_t, Dot::kHasOffset || Dot::kHasOwnTerms ? Layout.values / kChainValues : 0>
      offsets;
  [[no_unique_address]] std::array<int16_t, Layout.has_min ? Layout.groups() : 0> group_sums;

  HWY_INLINE void set(const float* floats, float largest) {
    scale = largest / Dot::kLargestInput;
    const VF32 inverse = hn::Set(df, largest > 1e-30F ? Dot::kLargestInput / largest : 0);
    group_sums = {};
    for (int first = 0; first < Layout.values; first += kChainValues) {
      VI32 sums = hn::Zero(di32);
      VI32 terms = hn::Zero(di32);
      for (int i = first; i < first + kChainValues; i += kLanes) {
        const VI32 rounded = hn::NearestInt(hn::Mul(hn::LoadU(df, floats + i), inverse));
        terms = hn::Add(terms, Dot::store(rounded, values + i));
        sums = hn::Add(sums, rounded);
      }
      if constexpr (Layout.has_min) group_sums[paired(first / Layout.group)] += hn::ReduceSum(di32, sums);
      if constexpr (Dot::kHasOffset || Dot::kHasOwnTerms) offsets[first / kChainValues] = Dot::offset(terms);
    }
  }
};

template <BlockLayout Layout>
void prepare_blocks(const float* row, int64_t width, std::byte* out, int64_t chunk_stride) {
  for (; width > 0; width -= kChunkValues<Layout>, out += chunk_stride) {
    const int64_t count = std::min(width, kChunkValues<Layout>);
    const float of_chunk = kScalePerChunk<Layout> ? largest_magnitude(row, count) : 0;
    auto* block = reinterpret_cast<InputBlock<Layout>*>(out);
    for (const float* end = row + count; row != end; row += Layout.values) {
      (block++)->set(row, kScalePerChunk<Layout> ? of_chunk : largest_magnitude(row, Layout.values));
    }
  }
}

/// Adds one block's exact integer product to a vector of sums, applying both sides' scales and the weights' mins.
template <BlockLayout Layout>
HWY_INLINE void add_block(VI32 total, const BlockScales<Layout>& scales, int v, const InputBlock<Layout>& x,
                          float* sums) {
  if constexpr (kScalePerChunk<Layout>) {
    static_assert(!Layout.has_min);
    return hn::StoreU(hn::MulAdd(hn::ConvertTo(df, total), scales.scale[v], hn::LoadU(df, sums)), df, sums);
  }
  VF32 sum = hn::Mul(hn::ConvertTo(df, total), scales.scale[v]);
  if constexpr (Layout.has_min) {
    VI32 mins = Layout.sub_scale_bits ? hn::Zero(di32) : hn::Set(di32, x.group_sums[0]);
    constexpr int kPairs = Layout.groups() / 2;
    INFERREL_UNROLLED (int pair = 0; pair < kPairs; ++pair) {
      mins = hn::Add(mins,
                     hn::WidenMulPairwiseAdd(di32, scales.sub_mins[pair][v], broadcast(di16, &x.group_sums[2 * pair])));
    }
    sum = hn::NegMulAdd(hn::ConvertTo(df, mins), scales.min[v], sum);
  }
  hn::StoreU(hn::MulAdd(sum, hn::Set(df, x.scale), hn::LoadU(df, sums)), df, sums);
}

/// sums[Tile][kPanelRows] += `blocks` blocks of weights, packed or expanded, times those of Tile rows of input.
/// Given a place for them, it also keeps the blocks as it decodes them, which costs it next to nothing. Expanded
/// weights are in the cache already, so it fetches as many bytes as its input has from `wanted` instead.
template <BlockLayout Layout, int Tile, class Cursor, class Kept = std::nullptr_t>
HWY_NOINLINE void multiply_tile(Cursor weights, const InputBlock<Layout>* input, int64_t blocks, float* sums,
                                const void* wanted = nullptr, Kept kept = nullptr) {
  constexpr bool kKeeps = std::is_same_v<Kept, ExpandedBlock<Layout>*>;
  using Weights = std::remove_cvref_t<decltype(*weights)>;
  using Dot = ByteDot<Layout>;
  constexpr int kSpanChains = ExpandedBlock<Layout>::kQuads / Dot::kChain;
  constexpr int kSums = Tile * kPanelVectors;
  constexpr hn::DFromV<typename Dot::Sum> kSumTag;
  constexpr bool kOwnTerms = Dot::kHasOwnTerms && Tile == Dot::kTile && std::is_same_v<Weights, ExpandedBlock<Layout>>;
  HWY_ALIGN float unscaled[kSums * kLanes];
  if constexpr (kScalePerChunk<Layout>) {
    INFERREL_UNROLLED (int i = 0; i < kSums; ++i) hn::Store(hn::Zero(df), df, unscaled + i * kLanes);
  }
  float* const block_sums = kScalePerChunk<Layout> ? unscaled : sums;
  // Sum i is for this row of input, and for the panel's vector i % kPanelVectors.
  const auto x = [&input](int i) -> const InputBlock<Layout>& {
    return input[i / kPanelVectors * kChunkBlocks<Layout>];
  };

  for (const auto* end = input + blocks; input != end; ++weights, ++input) {
    const BlockScales<Layout>& scales = weights->block_scales();
    if constexpr (kKeeps) kept->scales = scales;
    VI32 totals[kSums];
    INFERREL_UNROLLED (int i = 0; i < kSums; ++i) totals[i] = hn::Zero(di32);

#pragma GCC unroll 1
    for (int span = 0; span < Weights::kSpans; ++span) {
      if constexpr (std::is_same_v<Weights, ExpandedBlock<Layout>>) {
        constexpr int64_t kShare = Tile * sizeof(*input) / Weights::kSpans;
        prefetch(wanted, 0, kShare);
        wanted = static_cast<const std::byte*>(wanted) + kShare;
      } else {
        weights->fetch_ahead(span);
      }
      INFERREL_UNROLLED (int chain = 0; chain < kSpanChains; ++chain) {
        const int group = span * (kSpanValues / Layout.group) + 4 * chain * Dot::kChain / Layout.group;
        typename Dot::Sum partial[kSums];
        INFERREL_UNROLLED (int i = 0; i < kSums; ++i) {
          partial[i] = Dot::kHasOffset || kOwnTerms ? broadcast(kSumTag, &x(i).offsets[span * kSpanChains + chain])
                                                    : hn::Zero(kSumTag);
          if constexpr (kOwnTerms) partial[i] = hn::Sub(partial[i], scales.own_terms[group][i % kPanelVectors]);
        }
        INFERREL_UNROLLED (int link = 0; link < Dot::kChain; ++link) {
          const int quad = chain * Dot::kChain + link;
          typename Dot::Weights codes[kPanelVectors];
          INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) {
            codes[v] = weights->weights(span, quad, v);
            if constexpr (kKeeps) kept->codes[span][quad][v] = codes[v];
          }
          INFERREL_UNROLLED (int i = 0; i < kSums; i += kPanelVectors) {
            const auto* values = x(i).values + span * kSpanValues + 4 * quad;
            if constexpr (kOwnTerms) {
              Dot::add_with_own_terms(partial + i, codes, values);
            } else {
              Dot::add(partial + i, codes, values);
            }
          }
        }
        INFERREL_UNROLLED (int i = 0; i < kSums; ++i) {
          totals[i] = hn::Add(totals[i], Layout.sub_scale_bits
                                             ? Dot::total(partial[i], scales.sub_scales[group][i % kPanelVectors])
                                             : Dot::total(partial[i]));
        }
      }
    }
    INFERREL_UNROLLED (int i = 0; i < kSums; ++i)
      add_block(totals[i], scales, i % kPanelVectors, x(i), block_sums + i * kLanes);
    if constexpr (kKeeps) ++kept;
  }
  if constexpr (kScalePerChunk<Layout>) {
    --input;
    INFERREL_UNROLLED (int i = 0; i < kSums; ++i) {
      float* out = sums + i * kLanes;
      hn::StoreU(hn::MulAdd(hn::Load(df, unscaled + i * kLanes), hn::Set(df, x(i).scale), hn::LoadU(df, out)), df, out);
    }
  }
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

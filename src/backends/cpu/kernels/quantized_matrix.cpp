// Products with quantized weights: one kernel, written against BlockLayout, for every type and batch size.

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/quantized_matrix.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/float_tile-inl.h"
#include "backends/cpu/kernels/packed_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

/// Columns whose expanded weights fill about half of the first-level cache.
constexpr int64_t kChunkValues = 16384 / std::max<int64_t>(kPanelRows, 16);

/// A block of input as 8-bit integers with one scale, and the sums that remove the weights' zero point and min.
template <BlockLayout Layout>
struct InputBlock {
  using Dot = ByteDot<Layout>;
  static constexpr int kChainValues = 4 * Dot::kChain;

  float scale;
  std::array<int8_t, Layout.values> values;
  [[no_unique_address]] std::array<int32_t, Dot::kZero ? Layout.values / kChainValues : 0> offsets;
  [[no_unique_address]] std::array<int16_t, Layout.has_min ? Layout.groups() : 0> group_sums;

  HWY_INLINE void set(const float* floats) {
    const float largest = largest_magnitude(floats, Layout.values);
    scale = largest / 127;
    const VF32 inverse = hn::Set(df, largest > 1e-30F ? 127 / largest : 0);
    const auto in_low_half = hn::Eq(hn::And(hn::Iota(di32, 0), hn::Set(di32, 2)), hn::Zero(di32));
    std::ranges::fill(group_sums, 0);
    for (int first = 0; first < Layout.values; first += kChainValues) {
      VI32 sums = hn::Zero(di32);
      for (int i = first; i < first + kChainValues; i += kLanes) {
        const VI32 rounded = hn::NearestInt(hn::Mul(hn::LoadU(df, floats + i), inverse));
        constexpr hn::Rebind<int8_t, decltype(di32)> kBytes;
        hn::StoreU(hn::DemoteTo(kBytes, rounded), kBytes, &values[i]);
        sums = hn::Add(sums, rounded);
      }
      if constexpr (Layout.has_min) group_sums[paired(first / Layout.group)] += hn::ReduceSum(di32, sums);
      if constexpr (Dot::kZero != 0) {
        offsets[first / kChainValues] = Dot::offset(hn::ReduceSum(di32, hn::IfThenElseZero(in_low_half, sums)),
                                                    hn::ReduceSum(di32, hn::IfThenZeroElse(in_low_half, sums)));
      }
    }
  }
};

/// Four bytes in every lane.
template <class D>
HWY_INLINE hn::Vec<D> broadcast(D tag, const void* bytes) {
  // As a float, since that broadcast is a plain load on every processor.
  float word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  return hn::BitCast(tag, hn::Set(df, word));
}

template <BlockLayout Layout>
constexpr int64_t kChunkBlocks = kChunkValues / Layout.values;

template <BlockLayout Layout>
void prepare(const float* row, int64_t width, std::byte* out, int64_t chunk_stride) {
  for (int64_t block = 0; block < width / Layout.values; ++block) {
    auto* chunk = reinterpret_cast<InputBlock<Layout>*>(out + block / kChunkBlocks<Layout> * chunk_stride);
    chunk[block % kChunkBlocks<Layout>].set(row + block * Layout.values);
  }
}

/// sums[Tile][kPanelRows] += `blocks` blocks of weights, packed or expanded, times those of Tile rows of input.
/// Within a block the arithmetic is exact, in integers.
template <BlockLayout Layout, int Tile, class Weights>
HWY_NOINLINE HWY_FLATTEN void multiply_tile(const Weights* weights, const InputBlock<Layout>* input, int64_t blocks,
                                            float* HWY_RESTRICT sums) {
  using Dot = ByteDot<Layout>;
  constexpr int kSpans = PackedBlock<Layout>::kSpans;
  constexpr int kSpanChains = kSpanQuads / Dot::kChain;
  const auto for_each_sum = [](const auto& body) HWY_ATTR {
    unrolled<Tile>([&](auto row) HWY_ATTR { unrolled<kPanelVectors>([&](auto v) HWY_ATTR { body(row, v); }); });
  };

  for (const Weights* end = weights + blocks; weights != end; ++weights, ++input) {
    const auto x = [&](int row) -> const InputBlock<Layout>& { return input[row * kChunkBlocks<Layout>]; };
    const BlockScales<Layout>& scales = weights->block_scales();
    VI32 totals[Tile][kPanelVectors];
    for_each_sum([&](auto row, auto v) HWY_ATTR { totals[row][v] = hn::Zero(di32); });

#pragma GCC unroll 1
    for (int span = 0; span < kSpans; ++span) {
      if constexpr (std::is_same_v<Weights, PackedBlock<Layout>>) {
        constexpr int64_t kShare = ceil_div(sizeof(Weights), kSpans);
        prefetch(weights, kPrefetchBytes + span * kShare, kShare);
      }
      unrolled<kSpanChains>([&](auto chain) HWY_ATTR {
        typename Dot::Sum partial[Tile][kPanelVectors];
        for_each_sum([&](auto row, auto v) HWY_ATTR {
          constexpr hn::DFromV<typename Dot::Sum> kTag;
          partial[row][v] = Dot::kZero ? broadcast(kTag, &x(row).offsets[span * kSpanChains + chain]) : hn::Zero(kTag);
        });
        unrolled<Dot::kChain>([&](auto link) HWY_ATTR {
          constexpr int kQuad = chain * Dot::kChain + link;
          typename Dot::Weights codes[kPanelVectors];
          unrolled<kPanelVectors>([&](auto v) HWY_ATTR { codes[v] = weights->template weights<kQuad>(span, v); });
          for_each_sum([&](auto row, auto v) HWY_ATTR {
            const VI8 quad = broadcast(di8, &x(row).values[span * kSpanValues + 4 * kQuad]);
            partial[row][v] = Dot::template add<link == 0>(partial[row][v], codes[v], quad);
          });
        });
        const int group = span * (kSpanValues / Layout.group) + 4 * chain * Dot::kChain / Layout.group;
        for_each_sum([&](auto row, auto v) HWY_ATTR {
          totals[row][v] =
              hn::Add(totals[row][v], Layout.sub_scale_bits ? Dot::total(partial[row][v], scales.sub_scales[group][v])
                                                            : Dot::total(partial[row][v]));
        });
      });
    }

    for_each_sum([&](auto row, auto v) HWY_ATTR {
      VF32 sum = hn::Mul(hn::ConvertTo(df, totals[row][v]), scales.scale[v]);
      if constexpr (Layout.has_min) {
        VI32 mins = Layout.sub_scale_bits ? hn::Zero(di32) : hn::Set(di32, x(row).group_sums[0]);
        unrolled<Layout.groups() / 2>([&](auto pair) HWY_ATTR {
          const VI16 group_sums = broadcast(di16, &x(row).group_sums[2 * pair]);
          mins = hn::Add(mins, hn::WidenMulPairwiseAdd(di32, scales.sub_mins[pair][v], group_sums));
        });
        sum = hn::NegMulAdd(hn::ConvertTo(df, mins), scales.min[v], sum);
      }
      float* out = sums + row * kPanelRows + v * kLanes;
      hn::StoreU(hn::MulAdd(sum, hn::Set(df, x(row).scale), hn::LoadU(df, out)), df, out);
    });
  }
}

template <BlockLayout Layout>
void multiply(const std::byte* panel, int64_t width, const std::byte* input, int64_t chunk_stride, int64_t rows,
              float* sums) {
  constexpr int kTile = ByteDot<Layout>::kTile;
  constexpr int64_t kStep = kChunkBlocks<Layout>;
  const int64_t expanded_rows = rows >= 2 * kTile ? rows / kTile * kTile : 0;
  const auto* packed = reinterpret_cast<const PackedBlock<Layout>*>(panel);
  ExpandedBlock<Layout> expanded[kStep];
  for (int64_t left = width / Layout.values; left > 0; left -= kStep, packed += kStep, input += chunk_stride) {
    const int64_t blocks = std::min(left, kStep);
    const auto* x = reinterpret_cast<const InputBlock<Layout>*>(input);
    if (expanded_rows > 0) {
      for (int64_t block = 0; block < blocks; ++block) expanded[block].set(packed[block]);
      // Each tile fetches its share of the next chunk, so that memory and arithmetic overlap.
      const int64_t share = round_up(ceil_div(kStep * sizeof(*packed), expanded_rows / kTile), kCacheLine);
      for (int64_t row = 0; row < expanded_rows; row += kTile) {
        prefetch(packed + blocks, row / kTile * share, share);
        multiply_tile<Layout, kTile>(expanded, x + row * kStep, blocks, sums + row * kPanelRows);
      }
    }
    for_each_tile<kTile>(rows - expanded_rows, [&](int64_t first, auto tile) HWY_ATTR {
      const int64_t row = expanded_rows + first;
      multiply_tile<Layout, tile>(packed, x + row * kStep, blocks, sums + row * kPanelRows);
    });
  }
}

/// For Precision::f32: the same weights, on the float kernel.
template <BlockLayout Layout>
void multiply_as_floats(const std::byte* panel, int64_t width, const std::byte* input, int64_t chunk_stride,
                        int64_t rows, float* sums) {
  const auto* packed = reinterpret_cast<const PackedBlock<Layout>*>(panel);
  HWY_ALIGN float weights[kFloatChunk * kPanelRows];
  for (int64_t first = 0; first < width; first += kFloatChunk, input += chunk_stride) {
    const int64_t depth = std::min(kFloatChunk, width - first);
    for (int64_t column = 0; column < depth; column += Layout.values)
      (packed++)->to_floats(weights + column * kPanelRows);
    multiply_float_rows(weights, reinterpret_cast<const float*>(input), depth, rows, sums);
  }
}

template <BlockLayout Layout>
int64_t panel_bytes(int64_t width) {
  return width / Layout.values * sizeof(PackedBlock<Layout>);
}

template <QuantizedType Type>
void pack(const std::byte* rows, int64_t count, int64_t width, std::byte* panel) {
  const TypeInfo& info = type_info(Type.type);
  const int64_t blocks = width / Type.layout.values;
  auto* packed = reinterpret_cast<PackedBlock<Type.layout>*>(panel);
  Block unpacked[kPanelRows];
  for (int64_t block = 0; block < blocks; ++block) {
    for (int64_t row = 0; row < count; ++row)
      info.unpack(rows + (row * blocks + block) * info.block_bytes, unpacked[row]);
    for (int64_t row = 0; row < count; ++row) packed[block].set(row, unpacked[row]);
  }
}

template <BlockLayout Layout>
void unpack_row(const std::byte* panel, int64_t row, int64_t width, float* out) {
  const auto* packed = reinterpret_cast<const PackedBlock<Layout>*>(panel);
  HWY_ALIGN float weights[Layout.values * kPanelRows];
  for (const float* end = out + width; out != end; ++packed) {
    packed->to_floats(weights);
    for (int64_t column = 0; column < Layout.values; ++column) *out++ = weights[column * kPanelRows + row];
  }
}

template <QuantizedType Type>
void add_kernel(Kernels& kernels) {
  constexpr BlockLayout kLayout = Type.layout;
  MatrixKernel kernel{panel_bytes<kLayout>, pack<Type>, unpack_row<kLayout>, kFloatInput, multiply_as_floats<kLayout>};
  kernels.matrix[{Type.type, Precision::f32}] = kernel;
  kernel.input = {kChunkValues, kChunkBlocks<kLayout> * sizeof(InputBlock<kLayout>), prepare<kLayout>};
  kernel.multiply = multiply<kLayout>;
  kernels.matrix[{Type.type, Precision::automatic}] = kernel;
}

}  // namespace

void add_quantized_kernels(Kernels& kernels) {
  unrolled<kQuantizedTypes.size()>([&](auto index) HWY_ATTR { add_kernel<kQuantizedTypes[index]>(kernels); });
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

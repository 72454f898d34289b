// Products with quantized weights: one kernel, written against BlockLayout, for every type and batch size.

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/quantized_matrix.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/float_tile-inl.h"
#include "backends/cpu/kernels/quantized_panel-inl.h"
#include "backends/cpu/kernels/quantized_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

/// For a type with its own tile. If enough rows follow the first few, those leave the weights expanded for them.
template <BlockLayout Layout>
void multiply(const std::byte* panel, int64_t width, const std::byte* input, int64_t chunk_stride, int64_t rows,
              float* sums) {
  constexpr int kTile = ByteDot<Layout>::kTile;
  constexpr int kFirstTile = std::min(kTile, 4);  // leaves registers for decoding
  constexpr int64_t kStep = kChunkBlocks<Layout>;
  const int64_t tiled_rows = rows < kFirstTile + kTile ? 0 : rows - (rows - kFirstTile) % kTile;
  const auto* packed = reinterpret_cast<const PackedBlock<Layout>*>(panel);
  ExpandedBlock<Layout> expanded[kStep];
  for (int64_t left = width / Layout.values; left > 0; left -= kStep, packed += kStep, input += chunk_stride) {
    const int64_t blocks = std::min(left, kStep);
    const auto* x = reinterpret_cast<const InputBlock<Layout>*>(input);
    if (tiled_rows > 0) multiply_tile<Layout, kFirstTile>(packed, x, blocks, sums, nullptr, expanded);
    // The next chunk of weights is fetched first, and then each tile's input by the tile before it.
    constexpr int64_t kFetched = kTile * kStep * sizeof(*x);
    int64_t ahead = kPrefetchBytes;
    for (int64_t row = kFirstTile; row < tiled_rows; row += kTile, ahead += kFetched) {
      const void* weights = reinterpret_cast<const std::byte*>(packed + blocks) + ahead;
      const bool has_weights = ahead >= kPrefetchBytes + kStep * int64_t{sizeof(*packed)};
      multiply_tile<Layout, kTile>(expanded, x + row * kStep, blocks, sums + row * kPanelRows,
                                   has_weights ? x + (row + kTile) * kStep : weights);
    }
    for_each_tile<kTile>(rows - tiled_rows, [&](int64_t first, auto tile) HWY_ATTR {
      const int64_t row = tiled_rows + first;
      multiply_tile<Layout, tile>(packed, x + row * kStep, blocks, sums + row * kPanelRows);
    });
  }
}

template <BlockLayout Layout>
constexpr InputFormat kBlockInput{kChunkValues<Layout>, kChunkBlocks<Layout> * sizeof(InputBlock<Layout>),
                                  prepare_blocks<Layout>};

}  // namespace

template <BlockLayout Form>
InputFormat FormProduct<Form>::input() {
  return kBlockInput<Form>;
}

template <BlockLayout Form>
void FormProduct<Form>::multiply(const BlockReader<ExpandedBlock<Form>>& reader, const std::byte* panel, int64_t width,
                                 const std::byte* input, int64_t chunk_stride, int64_t rows, float* sums) {
  constexpr int kTile = ByteDot<Form>::kTile;
  constexpr int64_t kStep = kChunkBlocks<Form>;
  const int64_t tiles = rows / kTile;
  const int64_t per_chunk = kChunkValues<Form> / reader.values;
  // Each tile fetches its share of the next chunk, so that memory and arithmetic overlap.
  const int64_t share = round_up(ceil_div(per_chunk * reader.bytes, std::max<int64_t>(tiles, 1)), kCacheLine);
  ExpandedBlock<Form> expanded[kStep];
  for (int64_t left = width / reader.values; left > 0; left -= per_chunk, input += chunk_stride) {
    const int64_t count = std::min(left, per_chunk);
    const int64_t blocks = count * reader.values / Form.values;
    const auto* x = reinterpret_cast<const InputBlock<Form>*>(input);
    reader.read(panel, count, expanded);
    panel += count * reader.bytes;
    int64_t row = 0;
    for (; row < tiles * kTile; row += kTile) {
      prefetch(panel, row / kTile * share, share);
      multiply_tile<Form, kTile>(expanded, x + row * kStep, blocks, sums + row * kPanelRows, x + (row + kTile) * kStep);
    }
    // Tiles of other sizes would only save loads from the first-level cache.
    if constexpr (kTile > 2) {
      for (; row + 2 <= rows; row += 2)
        multiply_tile<Form, 2>(expanded, x + row * kStep, blocks, sums + row * kPanelRows, panel);
    }
    if (row < rows) multiply_tile<Form, 1>(expanded, x + row * kStep, blocks, sums + row * kPanelRows, panel);
  }
}

template struct FormProduct<kShortForm>;
template struct FormProduct<kFlatForm>;
template struct FormProduct<kWideFlatForm>;
template struct FormProduct<kGroupedForm>;
template struct FormProduct<kWideGroupedForm>;
template struct FormProduct<kMinForm>;

void FloatProduct::multiply(const BlockReader<float>& reader, const std::byte* panel, int64_t width,
                            const std::byte* input, int64_t chunk_stride, int64_t rows, float* sums) {
  HWY_ALIGN float weights[kFloatChunk * kPanelRows];
  for (int64_t first = 0; first < width; first += kFloatChunk, input += chunk_stride) {
    const int64_t depth = std::min(kFloatChunk, width - first);
    reader.read(panel + first / reader.values * reader.bytes, depth / reader.values, weights);
    multiply_float_rows(weights, reinterpret_cast<const float*>(input), depth, rows, sums);
  }
}

void unpack_row(const BlockReader<float>& reader, const std::byte* panel, int64_t row, int64_t width, float* out) {
  HWY_ALIGN float weights[std::tuple_size_v<decltype(Block::codes)> * kPanelRows];
  for (const float* end = out + width; out != end; panel += reader.bytes) {
    reader.read(panel, 1, weights);
    for (int64_t column = 0; column < reader.values; ++column) *out++ = weights[column * kPanelRows + row];
  }
}

void add_both_precisions(Kernels& kernels, TensorType type, MatrixKernel kernel,
                         decltype(MatrixKernel::multiply) multiply_as_floats) {
  kernels.matrix[{type, Precision::automatic}] = kernel;
  kernel.input = kFloatInput;
  kernel.multiply = multiply_as_floats;
  kernels.matrix[{type, Precision::f32}] = kernel;
}

void add_quantized_kernels(Kernels& kernels) {
  unrolled<kQuantizedTypes.size()>([&](auto index) HWY_ATTR {
    constexpr QuantizedType kType = kQuantizedTypes[index];
    if constexpr (has_own_tile(kType.layout)) {
      PanelKernels<kType.type, PackedBlock<kType.layout>>::add(kernels, kBlockInput<kType.layout>,
                                                               multiply<kType.layout>);
    }
  });
  add_compact_kernels(kernels);
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

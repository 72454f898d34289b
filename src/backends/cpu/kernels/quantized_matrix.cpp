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

/// Multiplies a chunk of expanded weights by `rows` rows, a whole number of tiles. Each tile fetches its share of the
/// next chunk's `bytes` bytes, so that memory and arithmetic overlap.
template <BlockLayout Layout>
HWY_INLINE void multiply_whole_tiles(const ExpandedBlock<Layout>* expanded, const InputBlock<Layout>* x, int64_t blocks,
                                     int64_t rows, float* sums, const std::byte* next, int64_t bytes) {
  constexpr int kTile = ByteDot<Layout>::kTile;
  const int64_t share = round_up(ceil_div(bytes, rows / kTile), kCacheLine);
  for (int64_t row = 0; row < rows; row += kTile) {
    prefetch(next, row / kTile * share, share);
    multiply_tile<Layout, kTile>(expanded, x + row * kChunkBlocks<Layout>, blocks, sums + row * kPanelRows);
  }
}

/// For a type with its own tile, which expands its weights only if enough rows will use them.
template <QuantizedType Type, BlockLayout Layout = Type.layout>
void multiply(const std::byte* panel, int64_t width, const std::byte* input, int64_t chunk_stride, int64_t rows,
              float* sums) {
  constexpr int kTile = ByteDot<Layout>::kTile;
  constexpr int64_t kStep = kChunkBlocks<Layout>;
  constexpr int64_t kBytes = kStep * sizeof(PackedBlock<Layout>);
  const int64_t expanded_rows = rows >= 2 * kTile ? rows / kTile * kTile : 0;
  ExpandedBlock<Layout> expanded[kStep];
  for (int64_t left = width / Layout.values; left > 0; left -= kStep, panel += kBytes, input += chunk_stride) {
    const int64_t blocks = std::min(left, kStep);
    const auto* packed = reinterpret_cast<const PackedBlock<Layout>*>(panel);
    const auto* x = reinterpret_cast<const InputBlock<Layout>*>(input);
    if (expanded_rows > 0) {
      PanelKernels<Type.type, PackedBlock<Layout>>::kReader.read(panel, blocks, expanded);
      multiply_whole_tiles(expanded, x, blocks, expanded_rows, sums, panel + blocks * sizeof(*packed), kBytes);
    }
    for_each_tile<kTile>(rows - expanded_rows, [&](int64_t first, auto tile) HWY_ATTR {
      const int64_t row = expanded_rows + first;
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
  const int64_t tiled_rows = rows / kTile * kTile;
  const int64_t per_chunk = kChunkValues<Form> / reader.values;
  ExpandedBlock<Form> expanded[kStep];
  for (int64_t left = width / reader.values; left > 0; left -= per_chunk, input += chunk_stride) {
    const int64_t count = std::min(left, per_chunk);
    const int64_t blocks = count * reader.values / Form.values;
    const auto* x = reinterpret_cast<const InputBlock<Form>*>(input);
    reader.read(panel, count, expanded);
    panel += count * reader.bytes;
    if (tiled_rows > 0) multiply_whole_tiles(expanded, x, blocks, tiled_rows, sums, panel, per_chunk * reader.bytes);
    // Tiles of other sizes would only save loads from the first-level cache.
    int64_t row = tiled_rows;
    if constexpr (kTile > 2) {
      for (; row + 2 <= rows; row += 2)
        multiply_tile<Form, 2>(expanded, x + row * kStep, blocks, sums + row * kPanelRows);
    }
    if (row < rows) multiply_tile<Form, 1>(expanded, x + row * kStep, blocks, sums + row * kPanelRows);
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
      PanelKernels<kType.type, PackedBlock<kType.layout>>::add(kernels, kBlockInput<kType.layout>, multiply<kType>);
    }
  });
  add_compact_kernels(kernels);
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// Products with quantized weights: one kernel, written against BlockLayout, for every type and batch size.

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/quantized_matrix.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/float_tile-inl.h"
#include "backends/cpu/kernels/quantized_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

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
  kernel.input = {kChunkValues<kLayout>, kChunkBlocks<kLayout> * sizeof(InputBlock<kLayout>), prepare_blocks<kLayout>};
  kernel.multiply = multiply<kLayout>;
  kernels.matrix[{Type.type, Precision::automatic}] = kernel;
}

}  // namespace

void add_quantized_kernels(Kernels& kernels) {
  unrolled<kQuantizedTypes.size()>([&](auto index) HWY_ATTR { add_kernel<kQuantizedTypes[index]>(kernels); });
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

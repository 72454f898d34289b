// Products with F32, F16 and BF16 weights. A panel is [column][kPanelRows].

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/float_matrix.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/float_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

template <class Stored>
int64_t panel_bytes(int64_t width) {
  return width * kPanelRows * sizeof(Stored);
}

template <class Stored>
void pack(const std::byte* rows, int64_t count, int64_t width, std::byte* panel) {
  for (int64_t first = 0; first < width; first += kFloatChunk) {
    const int64_t last = std::min(width, first + kFloatChunk);
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t column = first; column < last; ++column) {
        std::memcpy(panel + (column * kPanelRows + row) * sizeof(Stored),
                    rows + (row * width + column) * sizeof(Stored), sizeof(Stored));
      }
    }
  }
}

template <class Stored>
void unpack_row(const std::byte* panel, int64_t row, int64_t width, float* out) {
  const auto* values = reinterpret_cast<const Stored*>(panel);
  for (int64_t column = 0; column < width; ++column) {
    out[column] = hwy::ConvertScalarTo<float>(values[column * kPanelRows + row]);
  }
}

template <class Stored>
void multiply(const std::byte* panel, int64_t width, const std::byte* input, int64_t chunk_stride, int64_t rows,
              float* sums) {
  HWY_ALIGN float widened[kFloatChunk * kPanelRows];
  for (int64_t first = 0; first < width; first += kFloatChunk, input += chunk_stride) {
    const int64_t depth = std::min(kFloatChunk, width - first);
    const Stored* chunk = reinterpret_cast<const Stored*>(panel) + first * kPanelRows;
    const auto* x = reinterpret_cast<const float*>(input);
    if (std::is_same_v<Stored, float> || rows <= 4 * kFloatTile) {
      multiply_float_rows(chunk, x, depth, rows, sums);
      continue;
    }
    // Enough rows to pay for converting once.
    for (int64_t i = 0; i < depth * kPanelRows; i += kLanes) hn::Store(load_floats(chunk + i), df, widened + i);
    multiply_float_rows(widened, x, depth, rows, sums);
  }
}

template <class Stored>
void add_kernel(Kernels& kernels, TensorType type) {
  for (const Precision precision : {Precision::automatic, Precision::f32}) {
    kernels.matrix[{type, precision}] = {panel_bytes<Stored>, pack<Stored>, unpack_row<Stored>, kFloatInput,
                                         multiply<Stored>};
  }
}

void start_panel(const float* bias, int64_t columns, int64_t rows, float* sums) {
  HWY_ALIGN float start[kPanelRows] = {};
  if (bias) std::copy_n(bias, columns, start);
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(kPanelRows, [&](auto lanes) HWY_ATTR { lanes.store(lanes.load(start), sums + row * kPanelRows); });
  }
}

void store_panel(const float* sums, int64_t rows, const PanelTarget& target) {
  for (int64_t row = 0; row < rows; ++row, sums += kPanelRows) {
    float* out = target.out.row(target.order[row]) + target.column;
    const float* residual = target.residual.data ? target.residual.row(target.order[row]) + target.column : nullptr;
    for_each_vector(target.columns, [&](auto lanes) HWY_ATTR {
      lanes.store(residual ? hn::Add(lanes.load(sums), lanes.load(residual)) : lanes.load(sums), out);
    });
  }
}

}  // namespace

void add_float_kernels(Kernels& kernels) {
  kernels.panel_rows = kPanelRows;
  kernels.start_panel = start_panel;
  kernels.store_panel = store_panel;
  add_kernel<float>(kernels, TensorType::f32);
  add_kernel<hwy::float16_t>(kernels, TensorType::f16);
  add_kernel<hwy::bfloat16_t>(kernels, TensorType::bf16);
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// The types that have no tile of their own. All that is compiled for most is their packing and their expansion.

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/compact_matrix.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/compact_block-inl.h"
#include "backends/cpu/kernels/quantized_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

namespace {

template <TensorType Type, class Packed>
void multiply(const std::byte* panel, int64_t width, const std::byte* input, int64_t chunk_stride, int64_t rows,
              float* sums) {
  constexpr BlockLayout kForm = Packed::kForm;
  if constexpr (Packed::kHasCursor) {
    // For one row, expanding would take twice as long as multiplying.
    if (rows == 1) {
      constexpr int64_t kStep = kChunkBlocks<kForm>;
      typename Packed::Cursor cursor{reinterpret_cast<const Packed*>(panel)};
      for (int64_t left = width / kForm.values; left > 0; left -= kStep, cursor.index += kStep, input += chunk_stride)
        multiply_tile<kForm, 1>(cursor, reinterpret_cast<const InputBlock<kForm>*>(input), std::min(left, kStep), sums);
      return;
    }
  }
  FormProduct<kForm>::multiply(PanelKernels<Type, Packed>::kReader, panel, width, input, chunk_stride, rows, sums);
}

}  // namespace

void add_compact_kernels(Kernels& kernels) {
  unrolled<kQuantizedTypes.size()>([&](auto index) HWY_ATTR {
    constexpr QuantizedType kType = kQuantizedTypes[index];
    if constexpr (!has_own_tile(kType.layout)) {
      using Packed = CompactBlock<kType.layout>;
      PanelKernels<kType.type, Packed>::add(kernels, FormProduct<Packed::kForm>::input(), multiply<kType.type, Packed>);
    }
  });
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

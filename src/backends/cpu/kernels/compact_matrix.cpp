// The types that have no tile of their own. All that is compiled for each is its packing and its expansion.

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/compact_matrix.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/compact_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

void add_compact_kernels(Kernels& kernels) {
  unrolled<kQuantizedTypes.size()>([&](auto index) HWY_ATTR {
    constexpr QuantizedType kType = kQuantizedTypes[index];
    if constexpr (!has_own_tile(kType.layout)) {
      using Panels = PanelKernels<kType.type, CompactBlock<kType.layout>>;
      using Product = FormProduct<form_of(kType.layout)>;
      Panels::add(kernels, Product::input(), multiply_through<Product, Panels::kReader>);
    }
  });
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

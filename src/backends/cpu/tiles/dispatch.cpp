#include "backends/cpu/tiles/amx.h"
#include "base/tile_permission.h"

namespace inferrel::cpu {

const TileKernels* tile_kernels([[maybe_unused]] const Kernels& kernels, [[maybe_unused]] Precision precision) {
#if HWY_ARCH_X86_64
  if (precision == Precision::f32 || kernels.panel_rows != kTileRows) return nullptr;
  static constexpr TileKernels kKernels{amx::kFloats, amx::kIntegers, amx::attention_scratch, amx::attend};
  static const bool usable = __builtin_cpu_supports("amx-bf16") && __builtin_cpu_supports("amx-int8") &&
                             __builtin_cpu_supports("avx512bf16") && request_tile_registers();
  if (usable) return &kKernels;
#endif
  return nullptr;
}

}  // namespace inferrel::cpu

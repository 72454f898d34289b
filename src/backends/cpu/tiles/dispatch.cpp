#include "backends/cpu/tiles/amx.h"
#include "base/processor.h"

namespace inferrel::cpu {

bool has_tiles_for([[maybe_unused]] const Kernels& kernels) {
#if INFERREL_HAS_AMX
  return kernels.panel_rows == kTileRows && __builtin_cpu_supports("amx-bf16") && __builtin_cpu_supports("amx-int8") &&
         __builtin_cpu_supports("avx512bf16") && request_tile_registers();
#else
  return false;
#endif
}

const TileKernels* tile_kernels(const Kernels& kernels, Precision precision) {
  if (precision == Precision::f32) return nullptr;
#if INFERREL_HAS_AMX
  constexpr auto kFormatFor = [](TensorType type) { return is_float(type) ? &amx::kFloats : &amx::kIntegers; };
  static constexpr TileKernels kAmx{kFormatFor, amx::attention_scratch, amx::attend};
  if (kernels.instruction_set == kTileInstructionSet) return &kAmx;
#endif
  return &kernels.encoder->tiles;
}

}  // namespace inferrel::cpu

#include <hwy/highway.h>
#include <hwy/targets.h>

#include "backends/cpu/kernels.h"
#include "backends/cpu/tiles.h"
#include "base/processor.h"

namespace inferrel::cpu {

#define INFERREL_DECLARE(target, space) \
  namespace space {                     \
  void add_attention_kernels(Kernels&); \
  void add_encoder_kernels(Kernels&);   \
  void add_float_kernels(Kernels&);     \
  void add_peak_kernels(Kernels&);      \
  void add_picking_kernels(Kernels&);   \
  void add_quantized_kernels(Kernels&); \
  void add_recurrent_kernels(Kernels&); \
  void add_row_kernels(Kernels&);       \
  }
HWY_VISIT_TARGETS(INFERREL_DECLARE)

namespace {

/// On ARM, the HWY_NEON kernels need dot products, and not the AES that Highway would look for.
int64_t usable_targets() {
  if (HWY_ARCH_ARM_A64) return HWY_NEON_WITHOUT_AES | (has_arm_dot_product() ? HWY_NEON : 0);
  return hwy::SupportedTargets();
}

std::vector<Kernels> find_kernels() {
  std::map<int64_t, Kernels> found;  // Highway numbers the better targets lower
#define INFERREL_COLLECT(target, space)                           \
  if (usable_targets() & (target)) {                              \
    Kernels& kernels = found[target] = {hwy::TargetName(target)}; \
    space::add_attention_kernels(kernels);                        \
    space::add_encoder_kernels(kernels);                          \
    space::add_float_kernels(kernels);                            \
    space::add_peak_kernels(kernels);                             \
    space::add_picking_kernels(kernels);                          \
    space::add_quantized_kernels(kernels);                        \
    space::add_recurrent_kernels(kernels);                        \
    space::add_row_kernels(kernels);                              \
  }
  HWY_VISIT_TARGETS(INFERREL_COLLECT)
  std::vector<Kernels> ordered;
  ordered.reserve(found.size());
  for (auto& [target, kernels] : found) ordered.push_back(std::move(kernels));
  // Last, so that it runs only when asked for by name: it rounds more coarsely, and has not been checked on hardware.
  if (has_tiles_for(ordered[0])) ordered.emplace_back(Kernels(ordered[0])).instruction_set = kTileInstructionSet;
  return ordered;
}

}  // namespace

const std::vector<Kernels>& available_kernels() {
  static const std::vector<Kernels> kernels = find_kernels();
  return kernels;
}

}  // namespace inferrel::cpu

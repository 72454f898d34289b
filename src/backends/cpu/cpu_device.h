#pragma once

#include "backends/cpu/kernels.h"

namespace inferrel::cpu {

/// 0 for `threads` or `memory` means all that the process may use.
std::shared_ptr<Device> make_device(std::string name, const Kernels& kernels, int threads, int64_t memory);

/// Fails if it is no CPU.
const Kernels& kernels_of(const Device& device);

}  // namespace inferrel::cpu

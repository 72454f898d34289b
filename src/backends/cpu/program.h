#pragma once

#include "backends/cpu/kernels.h"
#include "base/thread_pool.h"

namespace inferrel::cpu {

/// Packs a network's weights, and gives what runs its graphs.
std::unique_ptr<Program> make_program(const Network& network, Precision precision, const Kernels& kernels,
                                      Device& device, ThreadPool& pool);

}  // namespace inferrel::cpu

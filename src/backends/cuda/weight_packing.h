#pragma once

#include "backends/cuda/weight_format.h"
#include "base/thread_pool.h"
#include "graph/device.h"

namespace inferrel::cuda {

/// Of the GPU's memory.
int64_t packed_bytes(const Matrix& matrix, Precision precision);

/// Reads the matrix, packs it, and copies it to `memory`.
DeviceMatrix upload(const Matrix& matrix, Precision precision, Device& device, std::byte* memory, ThreadPool& pool);

}  // namespace inferrel::cuda

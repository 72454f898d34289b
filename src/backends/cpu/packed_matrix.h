#pragma once

#include <memory>

#include "backends/cpu/kernels.h"
#include "base/thread_pool.h"

namespace inferrel::cpu {

struct TileFormat;

/// A weight matrix, or a stack of experts, in the panels that its kernel reads.
class PackedMatrix {
 public:
  PackedMatrix(const Matrix& source, const Kernels& kernels, Precision precision, bool on_tiles);

  const Matrix& source() const { return *source_; }
  const MatrixKernel& kernel() const { return *kernel_; }
  /// If not null, the panels are for that, and not for the kernel.
  const TileFormat* tiles() const { return tiles_; }
  int64_t bytes() const { return experts_ * panels_ * panel_bytes_; }
  /// Of one expert.
  int64_t panels() const { return panels_; }
  const std::byte* panel(int64_t expert, int64_t index) const {
    return data_ + (expert * panels_ + index) * panel_bytes_;
  }
  void unpack_row(int64_t row, float* out) const;

  /// Reads the source into `memory`, which is zeroed and holds bytes().
  void fill(std::byte* memory, ThreadPool& pool);

 private:
  void pack_tiles(const std::byte* rows, int64_t count, std::byte* panel) const;

  const Matrix* source_;
  const MatrixKernel* kernel_;
  const TileFormat* tiles_;
  int64_t panel_rows_;
  int64_t experts_;
  int64_t panels_;
  int64_t panel_bytes_;
  std::byte* data_ = nullptr;
};

}  // namespace inferrel::cpu

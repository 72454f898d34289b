#pragma once

#include "backends/cuda/step.h"

namespace inferrel::cuda {

/// Describes each batch to the GPU, in one copy. Batches of one shape() lie at the same addresses, so the kernels that
/// were recorded for one can run another.
class BatchUpload {
 public:
  BatchUpload(const Graph& graph, int states, Device& device) : graph_(graph), states_(states), memory_(device) {}

  void send(const Batch& batch, const Stream& stream);

  const DeviceBatch& batch() const { return batch_; }
  const Ragged& axis(int number) const { return axes_[number]; }
  /// All that kernels are told of the batch when they are queued.
  const std::vector<int64_t>& shape() const { return shape_; }
  /// Whether no axis has more than kSmallBatch rows, choices of experts apart.
  bool is_small() const;
  Buffer& memory() { return memory_; }

 private:
  const Graph& graph_;
  int states_;
  Buffer memory_;
  PinnedBuffer staging_;
  DeviceBatch batch_{};
  std::vector<Ragged> axes_;
  std::vector<int64_t> shape_;
};

}  // namespace inferrel::cuda

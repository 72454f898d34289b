#pragma once

#include "backends/cuda/step.h"

namespace inferrel::cuda {

/// A node that runs on the CPU, as a network of its own: a product that the GPU has no room for, or a plugin's
/// function. The network takes the node's inputs side by side, with a row for each row of the result.
class HostNode {
 public:
  HostNode(const Graph& graph, const Node& node, Device& host, Precision precision);
  HostNode(const HostNode&) = delete;
  HostNode& operator=(const HostNode&) = delete;

  /// What one user of the nodes keeps between runs.
  struct Workspace {
    PinnedBuffer received;
    std::vector<float> input;
    std::map<const HostNode*, std::unique_ptr<Executor>> executors;
  };

  void run(const Stream& stream, Workspace& workspace, std::span<const DeviceRows> inputs, DeviceRows out) const;

 private:
  int routing_;  ///< Which input that is, or kNone.
  Network network_;
  std::unique_ptr<Program> program_;
};

}  // namespace inferrel::cuda

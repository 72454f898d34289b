#pragma once

#include <mutex>
#include <unordered_map>

#include "backends/cuda/folding.h"
#include "backends/cuda/host_node.h"
#include "backends/placement.h"
#include "graph/buffer_plan.h"

namespace inferrel::cuda {

/// A graph as the GPU runs it.
struct Plan : FoldedGraph {
  explicit Plan(const Graph& original) : FoldedGraph(original), buffers(plan_buffers(graph)) {}

  BufferPlan buffers;
  std::vector<std::vector<DeviceMatrix>> matrices;  ///< For each node.
  std::map<size_t, HostNode> host_nodes;
};

/// Where a program runs.
struct Machine {
  int index;  ///< Of the GPU.
  Device& gpu;
  Device& host;
  Offload offload;
};

class CudaProgram final : public Program, public Parameters {
 public:
  CudaProgram(const Network& network, Precision precision, const Machine& machine);

  std::unique_ptr<Executor> executor(Entry entry) const override;
  int64_t page_bytes(const StateSpec& state) const override {
    return cuda::page_bytes(state, picked_states_.contains(state.name) ? Precision::f32 : precision_);
  }
  BatchAdvice advice() const override { return advice_; }

  const Network& network() const { return network_; }
  Precision precision() const { return precision_; }
  const Machine& machine() const { return machine_; }

 private:
  std::map<std::string, DeviceMatrix> upload_weights();
  const void* find(std::span<const std::byte> values) const override;

  const Network& network_;
  Precision precision_;
  Machine machine_;
  std::map<Entry, Plan> plans_;
  std::set<std::string> picked_states_;  ///< They are read a position at a time, which only the F32 pages suit.
  BatchAdvice advice_{};
  std::shared_ptr<std::byte> weights_;
  mutable std::mutex parameters_mutex_;
  mutable std::unordered_map<const std::byte*, std::shared_ptr<std::byte>> parameters_;
};

std::unique_ptr<Executor> make_executor(const CudaProgram& program, const Plan& plan);

}  // namespace inferrel::cuda

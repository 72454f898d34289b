#include "backends/cuda/program.h"

#include <numeric>

#include "backends/cuda/weight_packing.h"

namespace inferrel::cuda {
namespace {

constexpr int64_t kBatchTokens = 2048;
/// Weights go to the CPU before they leave room for a shorter context than this.
constexpr int64_t kLeastContext = 4096;

int64_t working_bytes(const Plan& plan) {
  constexpr int64_t kUsualOutputs = 64;
  constexpr int64_t kLibraryBytes = 384 << 20;  // cuBLAS, and attention's partial sums
  std::vector<int64_t> buffers(plan.buffers.buffers);
  int64_t products = 0;
  for (size_t id = 0; id < plan.graph.nodes.size(); ++id) {
    const Node& node = plan.graph.nodes[id];
    const int64_t rows = plan.graph.rows(node.axis, kBatchTokens, kUsualOutputs);
    if (const int buffer = plan.buffers.buffer_of[id]; buffer != kNone) {
      buffers[buffer] = std::max(buffers[buffer], rows * node.width * int64_t{sizeof(float)});
    }
    if (const auto* linear = node.as<op::Linear>()) products = std::max(products, workspace_bytes(*linear, rows));
  }
  return std::accumulate(buffers.begin(), buffers.end(), products + kLibraryBytes);
}

}  // namespace

CudaProgram::CudaProgram(const Network& network, Precision precision, const Machine& machine)
    : network_(network), precision_(precision), machine_(machine), advice_{kBatchTokens, 0} {
  for (const auto& [entry, graph] : network.graphs) {
    for (const Node& node : graph.nodes) {
      if (const auto* pick = node.as<op::PickKeys>()) picked_states_.insert(network.states[pick->state].name);
      if (const auto* attention = node.as<op::PickedAttention>())
        picked_states_.insert(network.states[attention->state].name);
    }
    advice_.working_memory += working_bytes(plans_.try_emplace(entry, graph).first->second);
  }
  const std::map<std::string, DeviceMatrix> uploaded = upload_weights();
  for (auto& [entry, plan] : plans_) {
    plan.matrices.resize(plan.graph.nodes.size());
    for (size_t id = 0; id < plan.graph.nodes.size(); ++id) {
      const Node& node = plan.graph.nodes[id];
      const std::vector<const Matrix*> wanted = matrices_of(node);
      for (const Matrix* matrix : wanted) {
        if (uploaded.contains(matrix->name)) plan.matrices[id].push_back(uploaded.at(matrix->name));
      }
      if (node.as<op::Custom>() || plan.matrices[id].size() < wanted.size()) {
        plan.host_nodes.try_emplace(id, plan.graph, node, machine.host, precision);
      }
    }
  }
}

std::map<std::string, DeviceMatrix> CudaProgram::upload_weights() {
  int64_t budget = machine_.gpu.free_memory() - advice_.working_memory;
  for (const StateSpec& state : network_.states) {
    budget -= page_bytes(state) * (state.kind == StateSpec::recurrent ? 1 : kLeastContext / kPageTokens);
  }
  const auto bytes_of = [&](const Matrix& matrix) { return packed_bytes(matrix, precision_); };
  std::set<std::string> placed = place_on_gpu(network_, machine_.offload, budget, bytes_of);

  std::vector<const Matrix*> in_order_of_use;
  int64_t bytes = 0;
  for (const auto& [entry, graph] : network_.graphs) {
    for (const Node& node : graph.nodes) {
      for (const Matrix* matrix : matrices_of(node)) {
        if (placed.erase(matrix->name) == 0) continue;
        in_order_of_use.push_back(matrix);
        bytes += bytes_of(*matrix);
      }
    }
  }
  weights_ = machine_.gpu.allocate(bytes, "the model's weights");
  std::map<std::string, DeviceMatrix> uploaded;
  ThreadPool pool(machine_.host.threads());
  for (std::byte* next = weights_.get(); const Matrix* matrix : in_order_of_use) {
    uploaded[matrix->name] = upload(*matrix, precision_, machine_.gpu, next, pool);
    next += bytes_of(*matrix);
  }
  return uploaded;
}

const void* CudaProgram::find(std::span<const std::byte> values) const {
  const std::scoped_lock lock(parameters_mutex_);
  std::shared_ptr<std::byte>& kept = parameters_[values.data()];
  if (!kept) {
    const std::shared_ptr<std::byte> memory = machine_.gpu.allocate(std::ssize(values), "the model's small parameters");
    machine_.gpu.copy(memory.get(), values.data(), std::ssize(values));
    kept = memory;
  }
  return kept.get();
}

std::unique_ptr<Executor> CudaProgram::executor(Entry entry) const {
  use_gpu(machine_.index);
  return make_executor(*this, plans_.at(entry));
}

}  // namespace inferrel::cuda

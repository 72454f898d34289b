#include "backends/cpu/program.h"

#include <algorithm>
#include <chrono>
#include <list>

#include "backends/cpu/profile.h"
#include "backends/cpu/step.h"
#include "backends/cpu/tiles.h"
#include "backends/cpu/winograd.h"
#include "backends/placement.h"
#include "graph/buffer_plan.h"

namespace inferrel::cpu {
namespace {

/// Wide rows start on cache lines, and never a multiple of 4 KiB apart, where a column would share one cache set.
int64_t row_stride(int64_t width) {
  constexpr int64_t kLine = 16;
  return width < kLine ? width : round_up(width, 2 * kLine) + kLine;
}

class CpuProgram final : public Program {
 public:
  CpuProgram(const Network& network, Precision precision, const Kernels& kernels, Device& device, ThreadPool& pool)
      : network_(network), precision_(precision), kernels_(kernels), device_(device), pool_(pool) {
    std::vector<PackedMatrix*> in_order_of_use;
    for (const auto& [entry, graph] : network.graphs) {
      const bool is_text = network.vocabulary != INT64_MAX && entry != Entry::audio && entry != Entry::summary;
      for (const Node& node : graph.nodes) {
        const bool tiled = takes_tiles(node, is_text);
        for (const Matrix* matrix : matrices_of(node)) {
          if (tiled && takes_winograd(*node.as<op::Linear>(), kernels))
            matrix = &derived_.emplace_back(winograd_matrix(*matrix));
          const auto [place, added] = packed_.try_emplace({matrix->name, tiled}, *matrix, kernels, precision, tiled);
          if (added) in_order_of_use.push_back(&place->second);
          matrices_[&node].push_back(&place->second);
        }
      }
    }
    // One allocation, so that all but its end is in huge pages and a model that cannot fit is refused at once.
    const auto size_of = [](const PackedMatrix* matrix) { return round_up(matrix->bytes(), 64); };
    int64_t bytes = 0;
    for (const PackedMatrix* matrix : in_order_of_use) bytes += size_of(matrix);
    weights_ = device.allocate(bytes, "the model's weights");
    std::byte* next = weights_.get();
    for (PackedMatrix* matrix : in_order_of_use) {
      matrix->fill(next, pool);
      next += size_of(matrix);
    }
  }

  std::unique_ptr<Executor> executor(Entry entry) const override;

  int64_t page_bytes(const StateSpec& state) const override {
    return state.heads * (state.kind == StateSpec::recurrent
                              ? kernels_.recurrent_floats(state.key_width, state.value_width) * int64_t{sizeof(float)}
                              : kernels_.head_bytes(head_format(state, precision_)));
  }

  /// The memory is also for the tokenizer and the program itself.
  BatchAdvice advice() const override { return {.tokens = 512, .working_memory = 384 << 20}; }

 private:
  friend class CpuExecutor;

  /// All of a product's matrices are packed for tiles, or none.
  bool takes_tiles(const Node& node, bool is_text) const {
    const TileKernels* tiles = tile_kernels(kernels_, precision_);
    if (!tiles || !node.as<op::Linear>() || node.inputs[op::Linear::routing] != kNone) return false;
    return std::ranges::all_of(matrices_of(node), [&](const Matrix* matrix) {
      const TensorType type = matrix->tensor.type;
      // Text does not need the finer inputs, so it keeps a kernel that multiplies bytes, which is faster.
      const bool keeps_kernel = is_text && kernels_.matrix.at({type, precision_}).input.value_bytes() == 1;
      return matrix->rounds && !keeps_kernel && tiles->format_for(type);
    });
  }

  const Network& network_;
  Precision precision_;
  const Kernels& kernels_;
  Device& device_;
  ThreadPool& pool_;
  std::map<std::pair<std::string, bool>, PackedMatrix> packed_;  ///< By name, and whether for tiles.
  std::map<const Node*, std::vector<const PackedMatrix*>> matrices_;
  std::list<Matrix> derived_;
  std::shared_ptr<std::byte> weights_;
};

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const CpuProgram& program, const Graph& graph)
      : program_(program),
        graph_(graph),
        plan_(plan_buffers(graph)),
        buffers_(plan_.buffers, Buffer(program.device_)),
        workspace_{Buffer(program.device_), Buffer(program.device_), Buffer(program.device_), Buffer(program.device_)},
        starts_(graph.axes.size()),
        values_(graph.nodes.size()),
        matrices_(graph.nodes.size()) {
    for (size_t id = 0; id < graph.nodes.size(); ++id) {
      if (const auto found = program.matrices_.find(&graph.nodes[id]); found != program.matrices_.end())
        matrices_[id] = found->second;
    }
  }

  Rows run(const Batch& batch) override {
    for (int axis = 0; axis < std::ssize(starts_); ++axis) {
      std::vector<int64_t>& starts = starts_[axis];
      starts.assign(1, 0);
      for (const Segment& segment : batch.segments) {
        starts.push_back(starts.back() + graph_.rows(axis, segment.count, segment.outputs));
      }
    }
    for (size_t id = 0; id < graph_.nodes.size(); ++id) {
      std::visit([&](const auto& operation) { evaluate(operation, id, batch); }, graph_.nodes[id].operation);
    }
    return graph_.output == kNone ? Rows{} : values_[graph_.output];
  }

 private:
  void evaluate(const op::Constant& constant, size_t id, const Batch& /*batch*/) {
    // Nothing writes to an input.
    values_[id] = {const_cast<float*>(constant.values.data()), 1, std::ssize(constant.values), 0};
  }

  void evaluate(const op::Slice& slice, size_t id, const Batch& /*batch*/) {
    const Rows& whole = values_[graph_.nodes[id].inputs[0]];
    values_[id] = block(whole, 0, whole.count, whole.count ? slice.first : 0, graph_.nodes[id].width);
  }

  void evaluate(const auto& operation, size_t id, const Batch& batch) {
    const Node& node = graph_.nodes[id];
    const int64_t count = starts_[node.axis].back();
    const int64_t stride = row_stride(node.width);
    values_[id] = {buffers_[plan_.buffer_of[id]].reserve<float>(count * stride), count, node.width, stride};
    if (count == 0) return;
    inputs_.clear();
    for (const int input : node.inputs) inputs_.push_back(input == kNone ? Rows{} : values_[input]);
    const int input_axis = node.inputs.empty() ? node.axis : graph_.nodes[node.inputs[0]].axis;
    const Step step{program_.kernels_,        program_.pool_, workspace_,        program_.precision_,
                    program_.network_.states, batch,          matrices_[id],     inputs_,
                    starts_[input_axis],      values_[id],    starts_[node.axis]};
    Profile* const profile = Profile::current();
    if (!profile) return cpu::run(operation, step);
    const auto start = std::chrono::steady_clock::now();
    cpu::run(operation, step);
    record(node.operation, step, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
           *profile);
  }

  const CpuProgram& program_;
  const Graph& graph_;
  BufferPlan plan_;
  std::vector<Buffer> buffers_;
  Workspace workspace_;
  std::vector<std::vector<int64_t>> starts_;  ///< For each axis.
  std::vector<Rows> values_;                  ///< For each node.
  std::vector<std::vector<const PackedMatrix*>> matrices_;
  std::vector<Rows> inputs_;
};

std::unique_ptr<Executor> CpuProgram::executor(Entry entry) const {
  return std::make_unique<CpuExecutor>(*this, network_.graphs.at(entry));
}

}  // namespace

std::unique_ptr<Program> make_program(const Network& network, Precision precision, const Kernels& kernels,
                                      Device& device, ThreadPool& pool) {
  return std::make_unique<CpuProgram>(network, precision, kernels, device, pool);
}

}  // namespace inferrel::cpu

// Queues a graph's kernels for each batch. A small batch of a shape seen before is replayed from a recording, since
// queueing its kernels one by one would take about as long as running them.

#include <utility>

#include "backends/cuda/batch_upload.h"
#include "backends/cuda/program.h"

namespace inferrel::cuda {
namespace {

constexpr size_t kMostShapes = 256;

class CudaExecutor final : public Executor {
 public:
  CudaExecutor(const CudaProgram& program, const Plan& plan)
      : program_(program),
        plan_(plan),
        graph_(plan.graph),
        upload_(graph_, static_cast<int>(program.network().states.size()), program.machine().gpu),
        buffers_(plan.buffers.buffers, Buffer(program.machine().gpu)),
        workspace_(program.machine().gpu),
        values_(graph_.nodes.size()) {}

  Rows run(const Batch& batch) override {
    use_gpu(program_.machine().index);
    try {
      return compute(batch);
    } catch (...) {
      // A batch that was too large must not keep the memory from the next.
      cudaStreamSynchronize(stream_.get());
      shapes_.clear();
      for_each_buffer([](Buffer& buffer) { buffer.release(); });
      throw;
    }
  }

  std::span<const Token> shortlisted() const override { return shortlisted_; }

 private:
  struct Replay {
    std::optional<Recording> recording;
    DeviceRows output;
  };

  void for_each_buffer(const auto& body) {
    body(upload_.memory());
    for (Buffer& buffer : buffers_) body(buffer);
    for (Buffer* buffer : workspace_.all()) body(*buffer);
  }

  /// Recordings hold addresses, which change when any buffer grows.
  void forget_stale_recordings() {
    int64_t capacity = results_.capacity();
    for_each_buffer([&](const Buffer& buffer) { capacity += buffer.capacity(); });
    if (std::exchange(capacity_, capacity) == capacity) return;
    for (auto& [shape, replay] : shapes_) replay.recording.reset();
  }

  Rows compute(const Batch& batch) {
    upload_.send(batch, stream_);
    const Node* output = graph_.output == kNone ? nullptr : &graph_.nodes[graph_.output];
    const int rows = output ? upload_.axis(output->axis).rows : 0;
    const bool picks =
        rows > 0 && batch.shortlist > 0 && batch.shortlist <= std::min<int64_t>(kLongestShortlist, output->width);
    const auto width = static_cast<int>(picks ? batch.shortlist : output ? output->width : 0);
    const int64_t cells = int64_t{rows} * width;
    const DeviceRows result{results_.reserve<float>(picks ? 2 * cells : cells), rows, width, width};
    const std::span columns(reinterpret_cast<Token*>(result.data) + cells, picks ? cells : 0);

    const DeviceRows whole = queue([&] {
      for (size_t id = 0; id < graph_.nodes.size(); ++id) {
        std::visit([&](const auto& operation) { evaluate(operation, id); }, graph_.nodes[id].operation);
      }
      if (picks) shortlist(stream_, workspace_, values_[graph_.output], result, columns.data());
      return output ? values_[graph_.output] : DeviceRows{};
    });
    if (!picks) stream_.copy(result, whole);
    stream_.wait();
    shortlisted_ = columns;
    return {result.data, rows, width, width};
  }

  DeviceRows queue(const auto& kernels) {
    if (!upload_.is_small() || !plan_.host_nodes.empty()) return kernels();
    forget_stale_recordings();
    const auto known = shapes_.find(upload_.shape());
    if (known == shapes_.end()) {
      // The first run of a shape makes its buffers, which a recording cannot.
      if (shapes_.size() == kMostShapes) shapes_.clear();
      shapes_[upload_.shape()];
      return kernels();
    }
    Replay& replay = known->second;
    Recording& recording =
        replay.recording ? *replay.recording : replay.recording.emplace(stream_, [&] { replay.output = kernels(); });
    recording.replay(stream_);
    return replay.output;
  }

  void evaluate(const op::Constant& constant, size_t id) {
    // Nothing writes to an input.
    values_[id] = {const_cast<float*>(program_(constant.values)), 1, static_cast<int>(constant.values.size()), 0};
  }

  void evaluate(const op::Slice& slice, size_t id) {
    const DeviceRows& whole = values_[graph_.nodes[id].inputs[0]];
    values_[id] = {whole.data + (whole.count ? slice.first : 0), whole.count, static_cast<int>(graph_.nodes[id].width),
                   whole.stride};
  }

  template <class Op>
  void evaluate(const Op& operation, size_t id) {
    const Node& node = graph_.nodes[id];
    const Ragged& axis = upload_.axis(node.axis);
    const int64_t stride = node.width < 4 ? node.width : round_up(node.width, 4);
    const DeviceRows out{buffers_[plan_.buffers.buffer_of[id]].reserve<float>(axis.rows * stride), axis.rows,
                         static_cast<int>(node.width), static_cast<int>(stride)};
    values_[id] = out;
    if (axis.rows == 0) return;
    inputs_.clear();
    for (const int input : node.inputs) inputs_.push_back(input == kNone ? DeviceRows{} : values_[input]);
    if (const auto on_host = plan_.host_nodes.find(id); on_host != plan_.host_nodes.end()) {
      on_host->second.run(stream_, host_workspace_, inputs_, out);
    } else if constexpr (!std::is_same_v<Op, op::Custom>) {
      const Ragged& input_axis = node.inputs.empty() ? axis : upload_.axis(graph_.nodes[node.inputs[0]].axis);
      cuda::run(operation, Step{stream_, workspace_, program_, program_.precision(), program_.network().states,
                                upload_.batch(), plan_.matrices[id], plan_.heads[id], inputs_, input_axis, out, axis});
    }
  }

  const CudaProgram& program_;
  const Plan& plan_;
  const Graph& graph_;
  Stream stream_;
  BatchUpload upload_;
  std::vector<Buffer> buffers_;
  Workspace workspace_;
  HostNode::Workspace host_workspace_;
  PinnedBuffer results_;
  std::vector<DeviceRows> values_;  ///< For each node.
  std::vector<DeviceRows> inputs_;
  std::span<const Token> shortlisted_;
  std::map<std::vector<int64_t>, Replay> shapes_;
  int64_t capacity_ = 0;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const CudaProgram& program, const Plan& plan) {
  return std::make_unique<CudaExecutor>(program, plan);
}

}  // namespace inferrel::cuda

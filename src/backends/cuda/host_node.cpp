#include "backends/cuda/host_node.h"

namespace inferrel::cuda {
namespace {

/// Each choice of an expert becomes a row with one choice: its number, and a weight that products ignore.
constexpr int kOneChoiceWidth = 2;

}  // namespace

HostNode::HostNode(const Graph& graph, const Node& node, Device& host, Precision precision)
    : routing_(node.as<op::Linear>() && node.inputs[op::Linear::routing] != kNone ? op::Linear::routing : kNone) {
  Graph& own = network_.graphs[Entry::decode];
  const int rows = own.axis({RowAxis::inputs});
  const int input = own.add({op::Input{}, {}, rows, 0});
  Node copy = node;
  for (int index = 0; index < std::ssize(node.inputs); ++index) {
    if (node.inputs[index] == kNone) continue;
    const int64_t width = index == routing_ ? kOneChoiceWidth : graph.nodes[node.inputs[index]].width;
    copy.inputs[index] = own.add({op::Slice{own.nodes[input].width}, {input}, rows, width});
    own.nodes[input].width += width;
  }
  copy.axis = routing_ == kNone ? rows : own.axis({.kind = RowAxis::choices, .parent = rows, .count = 1});
  own.output = own.add(std::move(copy));
  program_ = host.load(network_, precision);
}

void HostNode::run(const Stream& stream, Workspace& workspace, std::span<const DeviceRows> inputs,
                   DeviceRows out) const {
  int64_t floats = 0;
  for (const DeviceRows& x : inputs) floats += int64_t{x.count} * x.width;
  auto* const received = workspace.received.reserve<float>(floats);
  for (float* next = received; const DeviceRows& x : inputs) {
    stream.copy({next, x.count, x.width, x.width}, x);
    next += int64_t{x.count} * x.width;
  }
  stream.wait();

  std::vector<float>& input = workspace.input;
  input.clear();
  for (int64_t row = 0; row < out.count; ++row) {
    const float* values = received;
    for (int index = 0; const DeviceRows& x : inputs) {
      const int64_t repeats = x.data ? out.count / x.count : 1;
      const float* own = values + row / repeats * x.width;
      if (index++ == routing_) {
        input.insert(input.end(), {own[row % repeats], 1});
      } else {
        input.insert(input.end(), own, own + x.width);
      }
      values += int64_t{x.count} * x.width;
    }
  }

  std::unique_ptr<Executor>& executor = workspace.executors[this];
  if (!executor) executor = program_->executor(Entry::decode);
  const Segment all{out.count};
  const Rows result = executor->run({.segments = {&all, 1}, .vectors = input});
  // A copy from memory that is not pinned has read it all when it returns.
  stream.copy(out, {result.data, out.count, out.width, static_cast<int>(result.stride)});
  // Every node has its own buffers, so those of a prompt would add up to gigabytes.
  if (out.count > kSmallBatch) executor.reset();
}

}  // namespace inferrel::cuda

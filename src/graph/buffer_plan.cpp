#include "graph/buffer_plan.h"

#include <algorithm>
#include <cstdlib>

namespace inferrel {

BufferPlan plan_buffers(const Graph& graph) {
  const int count = static_cast<int>(graph.nodes.size());
  std::vector<int> owner(count);
  std::vector<int> last_read(count);
  for (int id = 0; id < count; ++id) {
    const Node& node = graph.nodes[id];
    owner[id] = node.as<op::Slice>() ? owner[node.inputs[0]] : id;
    last_read[id] = id;
    for (const int input : node.inputs) {
      if (input != kNone) last_read[owner[input]] = id;
    }
  }
  if (graph.output != kNone) last_read[owner[graph.output]] = count;

  BufferPlan plan{.buffer_of = std::vector<int>(count, kNone)};
  std::vector<int> tenant;  // of each buffer
  for (int id = 0; id < count; ++id) {
    const Node& node = graph.nodes[id];
    if (node.as<op::Slice>() || node.as<op::Constant>()) continue;
    // A buffer grows to its largest tenant, so take the free one whose last was nearest in size.
    const auto misfit = [&](int other) {
      return std::tuple(last_read[other] >= id, graph.nodes[other].axis != node.axis,
                        std::abs(graph.nodes[other].width - node.width));
    };
    auto best = std::ranges::min_element(tenant, {}, misfit);
    if (best == tenant.end() || last_read[*best] >= id) best = tenant.insert(tenant.end(), id);
    *best = id;
    plan.buffer_of[id] = static_cast<int>(best - tenant.begin());
  }
  plan.buffers = static_cast<int>(tenant.size());
  return plan;
}

}  // namespace inferrel

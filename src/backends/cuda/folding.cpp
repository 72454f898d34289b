#include "backends/cuda/folding.h"

namespace inferrel::cuda {

FoldedGraph::FoldedGraph(const Graph& original) : graph(original), heads(graph.nodes.size()) {
  std::vector<int> readers(graph.nodes.size());
  if (graph.output != kNone) ++readers[graph.output];
  for (const Node& node : graph.nodes) {
    for (const int input : node.inputs) {
      if (input != kNone) ++readers[input];
    }
  }
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const auto* attention = graph.nodes[id].as<op::Attention>();
    if (!attention) continue;
    std::vector<int>& inputs = graph.nodes[id].inputs;
    inputs.resize(kKeyAngles + 1, kNone);
    for (const auto& [which, angles] : {std::pair(kQueries, kQueryAngles), {kKeys, kKeyAngles}}) {
      int& input = inputs[which];
      const auto foldable = [&]<class Op>(int64_t Op::* width) {
        const Op* operation = input != kNone && readers[input] == 1 ? graph.nodes[input].as<Op>() : nullptr;
        return operation && operation->*width == attention->key_width ? std::optional(*operation) : std::nullopt;
      };
      const auto bypass = [&] {
        Node& folded = graph.nodes[input];
        input = folded.inputs[0];
        folded.operation = op::Constant{};
        folded.inputs.clear();
      };
      auto& [norm, rope] = heads[id][which];
      rope = foldable(&op::Rope::head_width);
      // Attention turns four pairs at a time.
      if (rope && graph.nodes[graph.nodes[input].inputs[1]].width % 8 != 0) rope.reset();
      if (rope) {
        inputs[angles] = graph.nodes[input].inputs[1];
        bypass();
      }
      norm = foldable(&op::Norm::span);
      if (norm) bypass();
    }
  }
}

}  // namespace inferrel::cuda

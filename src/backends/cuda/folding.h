#pragma once

#include "backends/cuda/step.h"

namespace inferrel::cuda {

/// A graph whose attention does the norms and RoPE of its own heads, since each kernel costs microseconds however
/// little it does. Nodes keep their numbers; those that were folded in become empty constants.
struct FoldedGraph {
  explicit FoldedGraph(const Graph& original);

  Graph graph;
  std::vector<std::array<HeadPreparation, 2>> heads;  ///< For each node.
};

}  // namespace inferrel::cuda

#pragma once

#include "graph/graph.h"

namespace inferrel {

/// Rewrites a graph to do less work in fewer steps. The result keeps its bits.
void optimize(Graph& graph);

}  // namespace inferrel

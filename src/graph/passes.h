#pragma once

#include "graph/graph.h"

namespace inferrel {

/// Rewrites a graph to do less work in fewer steps. The result keeps its bits.
void optimize(Graph& graph);

/// Lets devices run the graph's large products on their matrix units: see Matrix::rounds.
void allow_rounding(Graph& graph);

}  // namespace inferrel

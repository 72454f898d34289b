#pragma once

#include <set>
#include <string>

#include "graph/graph.h"

namespace inferrel {

/// Rewrites a graph to do less work in fewer steps. The result keeps its bits.
void optimize(Graph& graph);

/// Lets devices run the graph's large products on their matrix units: see Matrix::rounds.
void allow_rounding(Graph& graph);

/// The same, but only where an operand is kept in 16 bits or fewer: those of `matrices` that are, and cached keys
/// and values.
void allow_rounding_as_stored(Graph& graph, std::set<std::string> matrices);

}  // namespace inferrel

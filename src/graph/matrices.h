#pragma once

#include "graph/graph.h"

namespace inferrel {

/// The large parameters that a node reads.
std::vector<const Matrix*> matrices_of(const Node& node);

}  // namespace inferrel

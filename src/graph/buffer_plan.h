#pragma once

#include <vector>

#include "graph/graph.h"

namespace inferrel {

/// Which values can share memory. Buffers have no sizes here, since those depend on the batch.
struct BufferPlan {
  int buffers = 0;
  std::vector<int> buffer_of;  ///< For each node. kNone for slices and constants, which need none.
};

/// No node shares a buffer with one of its inputs.
BufferPlan plan_buffers(const Graph& graph);

}  // namespace inferrel

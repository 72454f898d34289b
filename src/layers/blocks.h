#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// The original encoder block: attention in both directions and an MLP, each sum followed by a layer norm.
Value post_norm_block(const Scope& layer, Value x);

}  // namespace inferrel

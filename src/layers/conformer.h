#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

struct ConformerOptions {
  Activation activation;
  /// RoPE turns the input of the query and key projections, and not their results.
  bool rotates_input = false;
  /// A layer norm follows the depthwise convolution. Without it, that has a batch norm folded in.
  bool normalizes_convolution = true;
};

/// Half an MLP, attention, a gated convolution and another half MLP, each added to x, and then a layer norm.
Value conformer_block(const Scope& layer, Value x, const ConformerOptions& options);

}  // namespace inferrel

#pragma once

#include <functional>

#include "layers/attention.h"

namespace inferrel {

/// The original encoder block: attention in both directions and an MLP, each sum followed by a layer norm.
Value post_norm_block(const Scope& layer, Value x);

/// The same with another attention, and another function in the MLP's place.
Value post_norm_block(const Scope& layer, Value x, const AttentionOptions& options,
                      const std::function<Value(Value)>& feed_forward);

}  // namespace inferrel

#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

// Each works over the whole row, or over each head if `head_width` is given.

/// All heads share the weight.
Value rms_norm(const Scope& scope, Value x, int64_t head_width = 0);
Value layer_norm(const Scope& scope, Value x, int64_t head_width = 0);

/// For a norm whose epsilon is not the model's.
Value layer_norm_with(double epsilon, const Scope& scope, Value x);

/// Without a weight.
Value bare_rms_norm(const Scope& scope, Value x, int64_t head_width = 0);
Value bare_layer_norm(const Scope& scope, Value x, int64_t head_width = 0);

/// With a weight of [heads, head_width].
Value rms_norm_by_head(const Scope& scope, Value x, int64_t head_width);
Value layer_norm_by_head(const Scope& scope, Value x, int64_t head_width);

/// Over the whole row whatever the heads, for AttentionOptions::qk_norm.
inline Value rms_norm_across_heads(const Scope& scope, Value x, int64_t /*head_width*/) { return rms_norm(scope, x); }
inline Value layer_norm_across_heads(const Scope& scope, Value x, int64_t /*head_width*/) {
  return layer_norm(scope, x);
}

}  // namespace inferrel

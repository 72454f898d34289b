#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

struct DeltaRule {
  int64_t key_heads;  ///< The value heads cycle through them.
  Value queries, keys, values;
  /// For each value head, or for each column of its keys; before `ssm_dt`'s bias and the softplus.
  Value step;
  Value beta;    ///< For each value head, before the sigmoid.
  Floats rates;  ///< For each value head.
};

/// Linear attention that replaces what it held for a key, and slowly forgets the rest. Each head's result is
/// normalised by `ssm_norm`, and is yet to be gated.
Value gated_delta_rule(const Scope& layer, const DeltaRule& rule);

}  // namespace inferrel

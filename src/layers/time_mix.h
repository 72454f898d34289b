#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

// Linear attention whose inputs are blends of each token with the one before it.

namespace inferrel {

/// How many heads of the model's `wkv.head_size` make up x.
int64_t time_mix_heads(const Scope& layer, Value x);

/// A layer norm of each head, with a weight and a bias for every column.
Value time_mix_norm(const Scope& layer, Value x);

struct TimeMixProjections {
  Value queries, keys, values;
  Value gate;       ///< Before its activation.
  Value log_decay;  ///< For each column of the queries.
};

/// Projections from blends that the tokens themselves choose. `kv_width` is that of the keys and of the values.
TimeMixProjections project_dynamic_blends(const Scope& layer, Value x, int64_t kv_width);

/// The generalised delta rule, from the blends to the output's projection. The first layer fills `first_values`, and
/// the others mix those into their own.
Value delta_time_mix(const Scope& layer, Value x, Value& first_values);

}  // namespace inferrel

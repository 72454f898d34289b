#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// The frequencies of `width` rotated values, before any scaling for long contexts.
Floats rope_frequencies(double base, int64_t width);

/// RoPE as the model's `rope.*` settings and tables of divisors describe it.
op::RopeAngles rope_angles(const Scope& layer, int64_t head_width);

}  // namespace inferrel

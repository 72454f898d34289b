#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// Over the whole row, or over each head if `head_width` is given.
Value rms_norm(const Scope& scope, Value x, int64_t head_width = 0);
Value layer_norm(const Scope& scope, Value x);

}  // namespace inferrel

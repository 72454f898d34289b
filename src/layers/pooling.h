#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// One vector for each sequence, as the model's `pooling_type` says. The default is the mean.
Value pooled(const Scope& model, Value x);

}  // namespace inferrel

#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// A short vector for each layer, side by side, from a table of their own and from the token's embedding `x`.
Value layer_embeddings(const Scope& model, Value tokens, Value x);

/// What a layer adds to its stream: its share of those embeddings, gated by `x`.
Value embedding_branch(const Scope& layer, Value x, Value embeddings);

}  // namespace inferrel

#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// x times the scope's weight, plus its bias if it has one.
Value linear(const Scope& scope, Value x, int64_t width);

/// A convolution over time, from a weight in PyTorch's layout: [width, x's width / groups, window size].
Value conv1d(const Scope& scope, Value x, int64_t width, Window window, int64_t groups = 1);

/// Rows [first, first + count) of a matrix, or of each expert's.
Matrix rows_of(const Matrix& matrix, int64_t first, int64_t count);

Value token_embedding(const Scope& model, Value tokens);
/// The learned vector of each token's position.
Value position_embedding(const Scope& model, Value tokens);
/// Logits, from the model's `output` or else its token embedding.
Value output_head(const Scope& model, Value x);

}  // namespace inferrel

#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// x times the scope's weight, plus its bias if it has one.
Value linear(const Scope& scope, Value x, int64_t width);

/// The same with the first (0) or the second (1) half of a weight that has twice `width` outputs.
Value linear_half(const Scope& scope, Value x, int64_t width, int64_t half);

/// A convolution over time, from a weight in PyTorch's layout: [width, x's width / groups, window size].
Value conv1d(const Scope& scope, Value x, int64_t width, Window window, int64_t groups = 1);

/// A centred convolution of each column with its own taps, from a weight of [x's width, 1, size].
Value depthwise_conv1d(const Scope& scope, Value x, int64_t size);

/// Rows [first, first + count) of a matrix, or of each expert's.
Matrix rows_of(const Matrix& matrix, int64_t first, int64_t count);
/// The name of the matrix that this is rows of, or its own, and the first of those rows.
std::pair<std::string, int64_t> whole_matrix(const Matrix& matrix);

Value token_embedding(const Scope& model, Value tokens);
/// The learned vector of each token's position.
Value position_embedding(const Scope& model, Value tokens);
/// Logits, from the model's `output` or else its token embedding.
Value output_head(const Scope& model, Value x);

}  // namespace inferrel

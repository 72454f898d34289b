#pragma once

#include "loading/tensor.h"

namespace inferrel {

/// As `convert`, for a matrix whose input comes from a norm with these gains. An error costs as much as the input that
/// it multiplies, and a few gains are often ten times the rest, so their columns are rounded with more care.
Tensor convert_after_norm(const Tensor& matrix, TensorType type, const Tensor& gains);

}  // namespace inferrel

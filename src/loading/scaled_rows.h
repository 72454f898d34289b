#pragma once

#include "loading/tensor.h"

namespace inferrel {

/// A lazy view with each row times factor(row), rounded to the tensor's own type, which must be a float type.
Tensor scale_rows(const Tensor& tensor, std::function<double(int64_t row)> factor);

}  // namespace inferrel

#pragma once

#include "backends/cpu/step.h"

// Winograd's F(2x2, 3x3): a square of four results of an image convolution takes 16 products in place of 36. Each is
// one of a stack of matrices times a sum of some of the 4 x 4 inputs under the square.

namespace inferrel::cpu {

/// Whether a product on tiles is a convolution that gains by it.
bool takes_winograd(const op::Linear& linear, const Kernels& kernels);

/// The stack, which is packed in place of the convolution's own matrix.
Matrix winograd_matrix(const Matrix& convolution);

void run_winograd(const op::Linear& linear, const Step& step);

}  // namespace inferrel::cpu

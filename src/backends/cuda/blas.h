#pragma once

#include "backends/cuda/step.h"

namespace inferrel::cuda {

struct BlasShape {
  int rows;
  int groups;
  int inputs;
  int outputs;
};

/// F16 input [rows, groups, inputs] and F16 weights [groups, outputs, inputs] give F32 sums [rows, groups, outputs].
void multiply_halves(const Step& step, const BlasShape& shape, const void* input, const void* weights, float* sums);

}  // namespace inferrel::cuda

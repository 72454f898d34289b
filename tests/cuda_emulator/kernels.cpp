// The back end's kernels, compiled as C++.

// NOLINTBEGIN(bugprone-suspicious-include)
#include "backends/cuda/kernels/attention.cu"
#include "backends/cuda/kernels/attention_f16.cu"
#include "backends/cuda/kernels/attention_f32.cu"
#include "backends/cuda/kernels/expansion.cu"
#include "backends/cuda/kernels/linear.cu"
#include "backends/cuda/kernels/picking.cu"
#include "backends/cuda/kernels/product_one_row.cu"
#include "backends/cuda/kernels/product_tiled.cu"
#include "backends/cuda/kernels/recurrences.cu"
#include "backends/cuda/kernels/routing.cu"
#include "backends/cuda/kernels/row_operations.cu"
#include "backends/cuda/kernels/sequence_operations.cu"
#include "backends/cuda/kernels/shortlist.cu"
// NOLINTEND(bugprone-suspicious-include)

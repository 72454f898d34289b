#pragma once

#include "backends/cpu/kernels.h"

// The kernels of models that see all of a sequence at once.

namespace inferrel::cpu {

/// One head of one block. The rows start at that head's columns.
struct BlockTask {
  Rows queries, keys, values, out;
  float scale;
  Rows bias;               ///< Only the kernel for tiles can do without.
  const int32_t* regions;  ///< One for each row, or null.
};

struct EncoderKernels {
  /// The most rows that `convolve_columns` makes at once.
  static constexpr int64_t kConvolvedRows = 8;

  /// out[row] = the sum of x[row + tap] * taps[tap], column by column. `x` has the rows for kConvolvedRows results.
  void (*convolve_columns)(const float* const* x, const Rows& taps, const Rows& out);
  /// Each column's mean, and the sum of its squared distances from that.
  void (*moments)(const Rows& x, float* means, float* squares);
  /// out = (x - centres) * factors + offsets
  void (*rescale)(const float* x, const float* centres, const float* factors, const float* offsets, int64_t count,
                  float* out);
  int64_t (*block_scratch)(int64_t rows, int64_t head_width);  ///< In floats.
  void (*attend_block)(const BlockTask& task, float* scratch);
};

}  // namespace inferrel::cpu

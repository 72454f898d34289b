#pragma once

#include "backends/cpu/kernels.h"

// The kernels of models that see all of a sequence at once.

namespace inferrel::cpu {

/// One head of one block. The rows start at that head's columns.
struct BlockTask {
  Rows queries, keys, values, out;
  float scale;
  Rows bias;               ///< Used if it has data.
  const int32_t* regions;  ///< One for each row, or null.
};

struct TileFormat;

/// For operations that may round: see tiles.h.
struct TileKernels {
  const TileFormat* (*format_for)(TensorType weights);  ///< Gives null for a type that keeps its usual kernel.
  int64_t (*attention_scratch)(int64_t keys, int64_t head_width);  ///< In floats.
  /// There may be fewer queries than keys if there is no bias.
  void (*attend)(const BlockTask& task, float* scratch);
};

struct EncoderKernels {
  /// The most rows that `convolve_columns` makes at once.
  static constexpr int64_t kConvolvedRows = 8;

  /// out[row] = the sum of x[row + tap] * taps[tap], column by column. `x` has the rows for kConvolvedRows results.
  void (*convolve_columns)(const float* const* x, const Rows& taps, const Rows& out);
  /// As Kernels::add.
  void (*subtract)(const float* a, const float* b, int64_t count, float* out);
  /// Each column's mean, and the sum of its squared distances from that.
  void (*moments)(const Rows& x, float* means, float* squares);
  /// out = (x - centres) * factors + offsets
  void (*rescale)(const float* x, const float* centres, const float* factors, const float* offsets, int64_t count,
                  float* out);
  TileKernels tiles;  ///< Their attention does not round.
};

}  // namespace inferrel::cpu

#pragma once

#include "backends/cpu/encoder_kernels.h"

// The boundary to the code in tiles/, which runs the operations that may round (see Matrix::rounds) on Intel's AMX.

namespace inferrel::cpu {

/// Rows in a panel of weights, and in a block of inputs.
inline constexpr int64_t kTileRows = 32;

/// Rows that were converted for a product. There is room for a whole number of blocks.
struct TileRows {
  std::byte* values;
  int64_t stride;  ///< In bytes.
  float* scales;   ///< [row][chunk]
  int64_t chunks;
};

/// A panel of weights times some rows: (activation(product + bias) * factors) * scale + residual.
struct TileTask {
  const std::byte* panel;
  const std::byte* next_panel;  ///< To fetch meanwhile, or null.
  int64_t width;
  TileRows input;
  const float* bias;  ///< Or null.
  Activation activation;
  Rows factors;  ///< Used if it has data, as is the residual.
  float scale;
  Rows residual;
  Rows out;
  float* sums;  ///< Room for kTileRows floats for each row.
};

/// Float weights meet BF16 inputs. Quantized weights meet 8-bit inputs, both with a scale for each chunk of columns.
struct TileFormat {
  int64_t value_bytes;
  /// A row that is cut at multiples of this converts, piece by piece, to what it does whole.
  int64_t grain;
  int64_t chunk_values;

  /// Writes whole cache lines.
  void (*convert)(const float* x, int64_t count, std::byte* values, float* scales);
  /// Makes a panel of kTileRows rows.
  void (*pack)(const TileRows& rows, int64_t width, std::byte* panel);
  void (*multiply)(const TileTask& task, const Kernels& kernels);

  int64_t lines(int64_t width) const { return ceil_div(width * value_bytes, 64); }
  int64_t chunks(int64_t width) const { return ceil_div(width, chunk_values); }
  /// An odd number of lines, so that a column spreads over all cache sets.
  int64_t stride(int64_t width) const { return (lines(width) | 1) * 64; }
  int64_t panel_bytes(int64_t width) const { return kTileRows * (lines(width) * 64 + chunks(width) * 4); }
};

struct TileKernels {
  TileFormat floats;
  TileFormat integers;
  int64_t (*attention_scratch)(int64_t keys, int64_t head_width);  ///< In floats.
  /// There may be fewer queries than keys if there is no bias.
  void (*attend)(const BlockTask& task, float* scratch);
};

/// Null unless `kernels` are those of AVX-512 and this processor has AMX.
const TileKernels* tile_kernels(const Kernels& kernels, Precision precision);

}  // namespace inferrel::cpu

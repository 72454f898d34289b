#pragma once

#include "backends/cpu/encoder_kernels.h"

// The boundary to the kernels for operations that may round (see Matrix::rounds): kernels/word_tiles.cpp on vector
// units, and tiles/ on Intel's AMX.

namespace inferrel::cpu {

/// Rows in a panel of weights, and in a block of inputs.
inline constexpr int64_t kTileRows = 32;

/// Rows that were converted for a product. There is room for a whole number of blocks.
struct TileRows {
  std::byte* values;
  int64_t stride;       ///< In bytes.
  float* scales;        ///< [row][chunk][TileFormat::chunk_scales]
  int64_t scale_count;  ///< In a row.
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

/// How weights of some type, and the inputs that meet them, are rounded. Formats of equal `value_bytes` convert alike.
struct TileFormat {
  int64_t value_bytes;
  /// A row that is cut at multiples of this converts, piece by piece, to what it does whole.
  int64_t grain;
  int64_t chunk_values;
  int64_t chunk_scales;  ///< Words that a row has for each chunk, besides its values.

  /// Writes whole cache lines.
  void (*convert)(const float* x, int64_t count, std::byte* values, float* scales);
  int64_t (*panel_bytes)(int64_t width);
  /// Makes a panel of kTileRows rows, which it may change.
  void (*pack)(const TileRows& rows, int64_t width, std::byte* panel);
  void (*multiply)(const TileTask& task, const Kernels& kernels);

  int64_t lines(int64_t width) const { return ceil_div(width * value_bytes, 64); }
  int64_t scale_count(int64_t width) const { return ceil_div(width, chunk_values) * chunk_scales; }
  /// An odd number of lines, so that a column spreads over all cache sets.
  int64_t stride(int64_t width) const { return (lines(width) | 1) * 64; }
};

/// The name of the kernels that add AMX to AVX-512.
inline constexpr std::string_view kTileInstructionSet = "AMX";

/// Whether this processor has AMX, and `kernels` are those that it goes with.
bool has_tiles_for(const Kernels& kernels);
/// Null if the precision allows no rounding.
const TileKernels* tile_kernels(const Kernels& kernels, Precision precision);

}  // namespace inferrel::cpu

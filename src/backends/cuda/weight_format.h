#pragma once

// How weights lie on the GPU: in tiles of 16 rows by 256 columns, each read by one warp. Lane 4 g + t has rows g and
// g + 8, and columns 64 t to 64 t + 63, which is how tensor cores want them. A tile holds each lane's codes in pieces
// of 16 bytes, then each lane's scales, then the scales that a whole row shares.
//
// Every weight becomes an F16 on its way to the tensor cores. So that none is out of range, each row is stored
// multiplied by a power of two, which its sums are later divided by.

#include <algorithm>

#include "base/tensor_type.h"

namespace inferrel::cuda {

inline constexpr int kLanes = 32;
inline constexpr int kTileRows = 16;
inline constexpr int kChunk = 256;
/// Runs of eight columns that a lane has of each of its rows.
inline constexpr int kOctets = 8;

/// A code's bits, read as a subnormal F16, are the code times 2^-24. That spares converting it.
inline constexpr int kCodeExponent = -24;
/// Minimums are stored this much smaller than scales, since they are several steps large.
inline constexpr int kMinExponent = -6;

struct WeightFormat {
  int bits = 0;            ///< Of a code. 16: it is an F16. 32: it is the sum of two, which is nearly an F32.
  int group = 64;          ///< Columns that share a scale.
  bool two_level = false;  ///< A group's scale is a byte, times an F16 for the tile's row.
  bool has_min = false;
  bool has_table = false;  ///< A code stands for a byte of the matrix's table.
  int zero = 0;            ///< The code, or the table's byte, that stands for 0.

  constexpr bool is_float() const { return bits >= 16; }
  constexpr int terms() const { return bits == 32 ? 2 : 1; }
  /// Codes are split into two planes whose fields divide a word.
  constexpr int low_bits() const { return bits >= 8 ? bits : bits >= 4 ? 4 : 2; }
  constexpr int high_bits() const { return bits - low_bits(); }
  constexpr int lane_groups() const { return 8 * kOctets / group; }
  /// A lane's words of scales, and as many again of minimums. Each scale lies beside that of the lane's other row.
  constexpr int scale_words() const { return is_float() ? 0 : two_level ? lane_groups() / 2 : lane_groups(); }
  constexpr int kinds_of_scale() const { return has_min ? 2 : 1; }
  constexpr int scales_offset() const { return kTileRows * kChunk * bits / 8; }
  constexpr int row_scales_offset() const { return scales_offset() + kLanes * 4 * scale_words() * kinds_of_scale(); }
  constexpr int tile_bytes() const { return row_scales_offset() + (two_level ? kTileRows * 2 * kinds_of_scale() : 0); }
  constexpr bool operator==(const WeightFormat&) const = default;
};

/// These types use three magnitudes and a sign.
constexpr bool has_three_bit_codes(const BlockLayout& layout) {
  return layout.levels == Levels::iq1 || layout.levels == Levels::iq2;
}

constexpr WeightFormat format_of(const BlockLayout& layout) {
  return {.bits = has_three_bit_codes(layout) ? 3 : std::max(layout.bits, 2),
          .group = std::min(layout.group, 8 * kOctets),
          .two_level = layout.sub_scale_bits > 0 && layout.sub_scale_format != SubScaleFormat::e4m3,
          .has_min = layout.has_min,
          .has_table = layout.has_level_table(),
          .zero = layout.has_level_table() ? 128 : layout.zero};
}

/// Each format once. Kernels are compiled for each, and a matrix names its own by its place here.
struct WeightFormats {
  std::array<WeightFormat, kQuantizedTypes.size() + 2> all{WeightFormat{16}, WeightFormat{32}};
  int count = 2;

  constexpr WeightFormats() {
    for (const QuantizedType& type : kQuantizedTypes) {
      if (find(format_of(type.layout)) == count) all[count++] = format_of(type.layout);
    }
  }

  constexpr int find(const WeightFormat& format) const {
    int index = 0;
    while (index < count && all[index] != format) ++index;
    return index;
  }
};

inline constexpr WeightFormats kWeightFormats;

/// A matrix, or a stack of them, on the GPU.
struct DeviceMatrix {
  const std::byte* tiles;   ///< By matrix of the stack, then by rows, then by columns.
  const float* row_scales;  ///< For each row of each tile, what undoes its scaling.
  std::array<uint32_t, 4> table;
  int format;
  int terms;
  int tile_bytes;
  int outputs;
  int row_tiles;
  int chunks;
  int stack;

  constexpr const std::byte* tile(int matrix, int row_tile, int chunk) const {
    return tiles + ((int64_t{matrix} * row_tiles + row_tile) * chunks + chunk) * tile_bytes;
  }
  constexpr const float* scales(int matrix) const { return row_scales + int64_t{matrix} * row_tiles * kTileRows; }
};

}  // namespace inferrel::cuda

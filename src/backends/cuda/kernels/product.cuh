#pragma once

// What the three ways to compute a product share: rounding the input, meeting a tile, and completing a sum.
//
// A sum runs over `slices` runs of chunks, each by one warp, and then over the slices in order. The number of slices
// depends on the matrices alone, so a row gets the same bits from the one-row kernel and from the tiled one.

#include "backends/cuda/kernels/formulas.cuh"
#include "backends/cuda/kernels/weight_tile.cuh"

namespace inferrel::cuda {

/// A Window, as one over an image. Where it slides one way, the image is one row across.
struct Sliding {
  int size = 0;  ///< 0: there is none.
  int stride;
  int pad;
  int across;
  int size_across;
  int places_across;
  int pad_across;
};

/// How many tiles a warp's prefetching leads its work by: enough, over all warps, to keep memory busy between kernels.
constexpr int tiles_ahead(const DeviceMatrix& matrix) { return pieces(6000, matrix.tile_bytes); }

/// Some parts of an op::Linear, for some rows of its result.
struct Product {
  static constexpr int kMostParts = 4;
  static constexpr int kMostSlices = 8;

  struct Part {
    DeviceMatrix matrix;
    const float* bias;
    int first_column;  ///< Of the result.
    int first_tile;    ///< Among all parts' tiles of rows.
  };

  Part parts[kMostParts];
  int part_count;
  int tiles;
  int inputs;
  int chunks;
  int terms;  ///< 2 if a part wants each input as the sum of two F16s.
  int slices;
  int groups;
  int repeats;  ///< Rows of the result for each row of input.
  Activation activation;
  bool gated;
  float scale;
  DeviceNorm norm;
  Sliding window;
  DeviceRows x, routing, residual, out;
  Ragged input_axis, axis;
  int first_row;
  int rows;

  constexpr int first_chunk(int slice) const { return slice * chunks / slices; }
  /// Rows of input, each once for each group.
  constexpr int places() const { return rows / repeats * groups; }
  /// Raw sums are [slices, rows, groups, sum_width()].
  constexpr int sum_width() const { return tiles * kTileRows; }

  constexpr const Part& part_of_tile(int tile) const {
    int index = 0;
    while (index + 1 < part_count && tile >= parts[index + 1].first_tile) ++index;
    return parts[index];
  }

  /// Which of a stack's matrices makes this row and group.
  constexpr int matrix_of(int row, int group) const {
    const int choices = routing.width / 2;
    return routing.data ? static_cast<int>(routing.row(row / choices)[row % choices]) : group;
  }

  /// From the two parts' scaled sums. `second` counts only for a gate.
  __device__ float complete(float first, float second, float earlier) const {
    return activated(activation, first) * (gated ? second : 1) * scale + earlier;
  }
};

/// Reads the values that one place multiplies.
template <bool kAligned>
class InputRow {
 public:
  __device__ InputRow(const Product& product, int place) : product_(product), share_(product.x.width / product.groups) {
    int row = product.first_row / product.repeats + place / product.groups;
    if (const Sliding& window = product.window; !kAligned && window.size > 0) {
      const int sequence = product.axis.sequence_of(row);
      const int index = row - product.axis.starts[sequence];
      line_ = index / window.places_across * window.stride - window.pad;
      lines_ = product.input_axis.length(sequence) / window.across;
      left_ = index % window.places_across * window.stride - window.pad_across;
      row = product.input_axis.starts[sequence];
    }
    values_ = product.x.row(row) + place % product.groups * share_;
  }

  __device__ Values<8> operator()(int column) const {
    if (kAligned || product_.window.size == 0) return load<8, kAligned>(values_ + column, product_.inputs - column);
    return in_window(column);
  }

 private:
  __device__ Values<8> in_window(int column) const {
    if (share_ % 8 == 0) {
      const float* first = address(column);
      return load<8>(first, first ? 8 : 0);
    }
    Values<8> values;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float* value = address(column + i);
      values.at[i] = value ? *value : 0;
    }
    return values;
  }

  /// Null for padding.
  __device__ const float* address(int column) const {
    if (column >= product_.inputs) return nullptr;
    const Sliding& window = product_.window;
    const int tap = column / share_;
    const int line = line_ + tap / window.size_across;
    const int across = left_ + tap % window.size_across;
    if (line < 0 || line >= lines_ || across < 0 || across >= window.across) return nullptr;
    return values_ + (int64_t{line} * window.across + across) * product_.x.stride + column % share_;
  }

  const Product& product_;
  const float* values_;
  int share_;
  int line_ = 0;  ///< With `left_`: the window's first corner.
  int left_ = 0;
  int lines_ = 0;
};

/// The block calls body(column, values, squares) on a row, with zeros to fill its last chunk. A norm that only scales
/// is left for the sums, which spares a pass: `squares` are then those that the thread read. Any other has been
/// applied.
template <bool kAligned, class Body>
__device__ __forceinline__ void for_each_input(const Product& product, const InputRow<kAligned>& row,
                                               const Moments& moments, const Body& body) {
  const DeviceNorm& norm = product.norm;
  const int width = product.chunks * kChunk;
  if (norm.span == 0)
    return for_each_octet<4>(width, row, [&](int column, const Values<8>& values) { body(column, values, 0.0F); });
  struct Read {
    Values<8> values, weights;
  };
  const auto read = [&](int column) {
    return Read{row(column), load<8, kAligned>(norm.weight + column, norm.weight ? norm.span - column : 0)};
  };
  if (!norm.only_scales()) {
    return for_each_octet<1>(width, row, [&](int column, const Values<8>& values) {
      body(column, norm.apply<kAligned>(moments, column, values), 0.0F);
    });
  }
  for_each_octet<2>(width, read, [&](int column, Read own) {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      squares = fmaf(own.values.at[i], own.values.at[i], squares);
      if (norm.weight) own.values.at[i] *= own.weights.at[i];
    }
    body(column, own.values, squares);
  });
}

/// What for_each_input needs beforehand.
template <bool kAligned>
__device__ Moments input_moments(const Product& product, const InputRow<kAligned>& row) {
  return product.norm.only_scales() ? Moments{} : block_moments(product.norm, row);
}

/// The first or the second of two F16s that add up to each value over 2^exponent.
__device__ inline Octet term_of(const Values<8>& values, int exponent, int term) {
  const float factor = power_of_two(-exponent);
  const auto pair = [&](int i) {
    const float low = values.at[i] * factor;
    const float high = values.at[i + 1] * factor;
    const Half2 first = to_half2(low, high);
    return term == 0 ? first : to_half2(low - to_floats(first).x, high - to_floats(first).y);
  };
  return {pair(0), pair(2), pair(4), pair(6)};
}

/// A chunk of rounded input, for each term: each lane's eight octets, and then the chunk's scale and its sum of
/// squares. That ninth piece also spreads the lanes over shared memory's banks.
inline constexpr int kLanePieces = kOctets + 1;
inline constexpr int kChunkPieces = 4 * kLanePieces;

/// The block rounds a row into [chunks, terms, kChunkPieces].
template <bool kAligned>
__device__ void round_input(const Product& product, const InputRow<kAligned>& row, uint4* chunks) {
  const int lane = own_lane();
  for_each_input(product, row, input_moments(product, row), [&](int column, const Values<8>& values, float squares) {
    const int exponent = exponent_to_fit(largest_magnitude(values));
    uint4* const piece =
        chunks + static_cast<unsigned>(column) / kChunk * product.terms * kChunkPieces + lane + lane / kOctets;
    piece[0] = term_of(values, exponent, 0);
    if (product.terms == 2) piece[kChunkPieces] = term_of(values, exponent, 1);
    if (product.norm.only_scales()) squares = lane_sum(squares);
    if (lane == kOctets - 1) *reinterpret_cast<float2*>(piece + 1) = {power_of_two(exponent), squares};
  });
}

/// What a rounded row's sums must still be multiplied by. The whole warp asks.
__device__ inline float input_scale(const Product& product, const uint4* chunks) {
  if (!product.norm.only_scales()) return 1;
  float squares = 0;
  for (int chunk = own_lane(); chunk < product.chunks; chunk += kLanes) {
    squares += __uint_as_float(chunks[chunk * product.terms * kChunkPieces + kOctets].y);
  }
  return product.norm.factor(lane_sum(squares));
}

/// The warp adds a tile times 8 * kRuns chunks of input, which lie `stride` pieces apart, to `totals`.
template <int kRuns, class Tile>
__device__ __forceinline__ void multiply_tile(const Tile& tile, const DeviceMatrix& matrix, const uint4* chunks,
                                              int stride, float (&totals)[kRuns][4]) {
  const int g = own_lane() / 4;
  const int t = own_lane() % 4;
  const uint4* own = chunks + g * stride + t * kLanePieces;
  // Tensor cores cut their sums short instead of rounding, so long sums are kept out of them.
  float sums[kRuns][4] = {};
#pragma unroll
  for (int index = 0; index < kOctets; ++index) {
#pragma unroll
    for (int term = Tile::kTerms - 1; term >= 0; --term) {
      const Octet upper = tile.octet(matrix, 0, index, term);
      const Octet lower = tile.octet(matrix, 1, index, term);
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const uint4* input = own + run * 8 * stride + index;
        if (Tile::kTerms == 2 && term == 0) multiply_add(sums[run], upper, lower, input[kChunkPieces]);
        multiply_add(sums[run], upper, lower, input[0]);
      }
    }
  }
#pragma unroll
  for (int run = 0; run < kRuns; ++run) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float scale = __uint_as_float(chunks[(run * 8 + 2 * t + i % 2) * stride + kOctets].x);
      totals[run][i] = fmaf(sums[run][i], scale, totals[run][i]);
    }
  }
}

/// Raw sums, before `finish` scales and completes them.
struct RawSums {
  const float* sums;
  const float* input_scales;  ///< For each place.
};

// product_one_row.cu
bool suits_one_row(const Product& product);
void multiply_one_row(const Product& product, const Step& step);
// product_tiled.cu
RawSums multiply_tiled(const Product& product, const Step& step);
// expansion.cu
int64_t expanded_bytes(const Product& product);
void expand_weights(const Product& product, const Step& step);
RawSums multiply_expanded(const Product& product, const Step& step);

}  // namespace inferrel::cuda

// The product of generation, in one kernel: normalise and round the input, multiply, complete. It is bound by reading
// the weights, so it starts on them while the kernel before it still runs.

#include "backends/cuda/kernels/product.cuh"

namespace inferrel::cuda {
namespace {

/// One of a block's tiles of rows. With a gate, both parts' tiles of the same rows are neighbours.
struct TileOfRows {
  const Product::Part* part;
  int index;  ///< Within the part. It may be past the end.

  __device__ TileOfRows(const Product& product, int warp) {
    const int tile = (blockIdx.x * blockDim.x / kLanes + warp) / product.slices;
    part = product.gated ? &product.parts[tile % 2] : &product.part_of_tile(tile);
    index = product.gated ? tile / 2 : tile - part->first_tile;
  }
};

/// Two blocks fit on a processor, so that the next kernel can start beside this one.
__global__ __launch_bounds__(kRowWarps* kLanes, 2) void one_row_kernel(const __grid_constant__ Product product) {
  /// All that completing an output takes. It is fetched at the start, when waiting costs nothing.
  struct Output {
    float* out;  ///< Null if there is none, or it is a gate's second factor.
    float scale, bias, residual;
  };
  __shared__ Output outputs[kRowWarps * kTileRows];
  __shared__ float sums[kRowWarps][kTileRows];
  __shared__ float row_scale;

  const int row = blockIdx.y;
  const int group = blockIdx.z;
  const InputRow<true> source(product, row / product.repeats * product.groups + group);
  const TileOfRows own(product, own_warp());
  const DeviceMatrix& matrix = own.part->matrix;
  const int slice = own_warp() % product.slices;
  const int first = product.first_chunk(slice);
  const int count = own.index < matrix.row_tiles ? product.first_chunk(slice + 1) - first : 0;
  const int ahead = min(count, tiles_ahead(matrix));
  // The warp of a tile's first slice looks after its outputs.
  const int output = own.index * kTileRows + own_lane();
  const bool completes = slice == 0 && own_lane() < kTileRows;
  const bool has_output = completes && output < matrix.outputs;
  const int column = own.part->first_column + group * matrix.outputs + output;
  if (blockIdx.x == 0 && own_warp() == 0 && product.norm.weight) prefetch(product.norm.weight, 4 * product.inputs);

  if (product.routing.data) await_earlier_kernels();
  const int layer = product.matrix_of(row, group);
  const std::byte* tiles = matrix.tile(layer, own.index, first);
  if (ahead > 0) prefetch(tiles, ahead * matrix.tile_bytes);
  const bool is_second = product.gated && own.part != product.parts;
  Output mine{has_output && !is_second ? product.out.row(row) + column : nullptr, 0, 0, 0};
  if (has_output) mine.scale = matrix.scales(layer)[output];
  if (has_output && own.part->bias) mine.bias = own.part->bias[layer * matrix.outputs + output];
  await_earlier_kernels();

  if (has_output && product.residual.data) mine.residual = product.residual.row(row)[column];
  round_input(product, source, shared_memory<uint4>());
  if (own_lane() < kTileRows) outputs[own_warp() * kTileRows + own_lane()] = mine;
  __syncthreads();
  if (own_warp() == 0) {
    const float scale = input_scale(product, shared_memory<uint4>());
    if (own_lane() == 0) row_scale = scale;
  }

  float totals[1][4] = {};
  const uint4* input = shared_memory<uint4>() + first * product.terms * kChunkPieces;
  with_tile(matrix.format, [&](auto kind) __attribute__((always_inline)) {
    using Tile = decltype(kind)::type;
#pragma unroll 1
    for (int left = count; left > 0; --left, tiles += Tile::kBytes, input += product.terms * kChunkPieces) {
      const Tile tile(tiles, own_lane());
      if (left > ahead) prefetch(tiles + ahead * Tile::kBytes, Tile::kBytes);
      // The next kernel's prefetching takes over where this one's ends.
      if (left <= ahead + 1) admit_next_kernel();
      multiply_tile(tile, matrix, input, 0, totals);
    }
  });
  admit_next_kernel();
  if (own_lane() % 4 == 0) {
    sums[own_warp()][own_lane() / 4] = totals[0][0];
    sums[own_warp()][own_lane() / 4 + 8] = totals[0][2];
  }
  __syncthreads();

  const int index = own_lane() % kTileRows;
  const Output& last = outputs[own_warp() * kTileRows + index];
  if (own_lane() >= kTileRows || !last.out) return;
  const auto scaled = [&](int warp) {
    float sum = 0;
#pragma unroll
    for (int other = 0; other < Product::kMostSlices; ++other)
      sum += other < product.slices ? sums[warp + other][index] : 0;
    return fmaf(sum * row_scale, outputs[warp * kTileRows + index].scale, outputs[warp * kTileRows + index].bias);
  };
  *last.out =
      product.complete(scaled(own_warp()), product.gated ? scaled(own_warp() + product.slices) : 0, last.residual);
}

int input_bytes(const Product& product) {
  return product.chunks * product.terms * kChunkPieces * static_cast<int>(sizeof(uint4));
}

}  // namespace

bool suits_one_row(const Product& product) {
  // Few choices of experts seldom share weights, so each may as well read its own.
  const int most_rows = product.routing.data ? 32 : 1;
  const bool aligned = product.inputs % 8 == 0 && product.x.stride % 4 == 0 &&
                       reinterpret_cast<uintptr_t>(product.x.data) % sizeof(float4) == 0;
  return product.out.count <= most_rows && aligned && product.window.size == 0 &&
         input_bytes(product) <= kMostSharedBytes;
}

void multiply_one_row(const Product& product, const Step& step) {
  const dim3 grid(pieces(product.tiles * product.slices, kRowWarps), product.rows, product.groups);
  launch(one_row_kernel, step.stream, grid, kRowWarps * kLanes, input_bytes(product), product);
}

}  // namespace inferrel::cuda

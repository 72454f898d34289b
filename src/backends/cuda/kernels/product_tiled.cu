// The product of a few rows, and of experts: a block decodes eight tiles of weights for a run of rows that share them.

#include "backends/cuda/kernels/product.cuh"

namespace inferrel::cuda {
namespace {

/// Consecutive rows, in the order that groups them by expert, that meet the same weights.
struct Run {
  int expert;
  int first;
  int count;
};

struct Tiled {
  Product product;
  int run_rows;
  int run_count;
  uint4* input;  ///< For each place, as round_input leaves it.
  float* input_scales;
  float* sums;
  Run* runs;  ///< With `order`: only for experts.
  int* order;

  constexpr int chunk_pieces() const { return product.terms * kChunkPieces; }
  constexpr uint4* input_of(int place) const { return input + int64_t{place} * product.chunks * chunk_pieces(); }
};

__global__ __launch_bounds__(kRowWarps* kLanes) void round_kernel(const __grid_constant__ Tiled tiled) {
  const InputRow<false> row(tiled.product, blockIdx.x);
  take_turn();
  round_input(tiled.product, row, tiled.input_of(blockIdx.x));
  __syncthreads();
  if (own_warp() != 0) return;
  const float scale = input_scale(tiled.product, tiled.input_of(blockIdx.x));
  if (own_lane() == 0) tiled.input_scales[blockIdx.x] = scale;
}

constexpr int kSortingThreads = 1024;

/// The order among an expert's rows varies from run to run, but no row's result depends on it.
__global__ __launch_bounds__(kSortingThreads) void sort_kernel(const __grid_constant__ Tiled tiled) {
  const Product& product = tiled.product;
  const int experts = product.parts[0].matrix.stack;
  int* const counts = shared_memory<int>();
  int* const next = counts + experts;
  for (int expert = threadIdx.x; expert < experts; expert += kSortingThreads) counts[expert] = 0;
  take_turn();
  for (int run = threadIdx.x; run < tiled.run_count; run += kSortingThreads) tiled.runs[run] = {};
  __syncthreads();
  for (int row = threadIdx.x; row < product.rows; row += kSortingThreads) {
    atomicAdd(&counts[product.matrix_of(product.first_row + row, 0)], 1);
  }
  __syncthreads();
  const int shift = __ffs(tiled.run_rows) - 1;
  for (int expert = threadIdx.x; expert < experts; expert += kSortingThreads) {
    int first = 0;
    int run = 0;
    for (int other = 0; other < expert; ++other) {
      first += counts[other];
      run += (counts[other] + tiled.run_rows - 1) >> shift;
    }
    next[expert] = first;
    for (int done = 0; done < counts[expert]; done += tiled.run_rows) {
      tiled.runs[run++] = {expert, first + done, min(tiled.run_rows, counts[expert] - done)};
    }
  }
  __syncthreads();
  for (int row = threadIdx.x; row < product.rows; row += kSortingThreads) {
    tiled.order[atomicAdd(&next[product.matrix_of(product.first_row + row, 0)], 1)] = row;
  }
}

constexpr int blocks_of(const Product::Part& part) { return pieces(part.matrix.row_tiles, kBlockWarps); }

template <int kRuns>
__global__ __launch_bounds__(kBlockThreads, 2) void tiled_kernel(const __grid_constant__ Tiled tiled) {
  constexpr int kRows = 8 * kRuns;
  __shared__ int rows[kRows];
  __shared__ const uint4* sources[kRows];
  const Product& product = tiled.product;
  const int slice = blockIdx.z % product.slices;
  const int group = blockIdx.z / product.slices;
  const int first_row = blockIdx.x * kRows;
  if (tiled.runs) await_earlier_kernels();
  const Run run = tiled.runs ? tiled.runs[blockIdx.x] : Run{group, first_row, min(kRows, product.rows - first_row)};
  if (run.count == 0) return;

  const Product::Part* part = product.parts;
  int block = blockIdx.y;
  for (; block >= blocks_of(*part); ++part) block -= blocks_of(*part);
  const DeviceMatrix& matrix = part->matrix;
  const int wanted_tile = block * kBlockWarps + own_warp();
  const int first = product.first_chunk(slice);
  const int count = product.first_chunk(slice + 1) - first;
  // A warp past the end repeats the last tile, since all must keep meeting at the barriers.
  const std::byte* tiles = matrix.tile(run.expert, min(wanted_tile, matrix.row_tiles - 1), first);
  const int ahead = min(count, tiles_ahead(matrix));
  prefetch(tiles, ahead * matrix.tile_bytes);

  const int stride = tiled.chunk_pieces();
  if (const int index = threadIdx.x; index < run.count) {
    rows[index] = tiled.runs ? tiled.order[run.first + index] : run.first + index;
    sources[index] = tiled.input_of(rows[index] / product.repeats * product.groups + group) + first * stride;
  }
  take_turn();
  __syncthreads();
  const auto stage = [&](int index) { return shared_memory<uint4>() + index % 2 * kRows * stride; };
  const auto fetch = [&](int index) __attribute__((always_inline)) {
    constexpr int kSharers = kBlockThreads / kRows;
    const int row = threadIdx.x / kSharers;
    if (row >= run.count || index == count) return;
#pragma unroll 5
    for (int piece = threadIdx.x % kSharers; piece < stride; piece += kSharers) {
      start_copy(stage(index) + row * stride + piece, sources[row] + index * stride + piece);
    }
  };

  float totals[kRuns][4] = {};
  fetch(0);
  with_tile(matrix.format, [&](auto kind) __attribute__((always_inline)) {
    using Tile = decltype(kind)::type;
#pragma unroll 1
    for (int index = 0; index < count; ++index) {
      const Tile tile(tiles + index * Tile::kBytes, own_lane());
      if (index + ahead < count) prefetch(tiles + (index + ahead) * Tile::kBytes, Tile::kBytes);
      finish_copies();
      __syncthreads();
      fetch(index + 1);
      multiply_tile(tile, matrix, stage(index), stride, totals);
    }
  });

  if (wanted_tile >= matrix.row_tiles) return;
  const int column = (part->first_tile + wanted_tile) * kTileRows + own_lane() / 4;
#pragma unroll
  for (int i = 0; i < 2 * kRuns; ++i) {
    const int index = i / 2 * 8 + own_lane() % 4 * 2 + i % 2;
    if (index >= run.count) continue;
    float* sums =
        tiled.sums + ((int64_t{slice} * product.rows + rows[index]) * product.groups + group) * product.sum_width();
    sums[column] = totals[i / 2][i % 2];
    sums[column + 8] = totals[i / 2][2 + i % 2];
  }
}

}  // namespace

RawSums multiply_tiled(const Product& product, const Step& step) {
  const int experts = product.routing.data ? product.parts[0].matrix.stack : 1;
  const bool wide = product.rows > 16 * experts && product.terms == 1;
  Tiled tiled{product, wide ? 32 : 16, 0, nullptr, nullptr, nullptr, nullptr, nullptr};
  // Each expert may leave one run short.
  tiled.run_count = std::min(product.rows, pieces(product.rows, tiled.run_rows) + experts - 1);
  Workspace& workspace = step.workspace;
  tiled.input = workspace.input.reserve<uint4>(int64_t{product.places()} * product.chunks * tiled.chunk_pieces());
  tiled.sums =
      workspace.sums.reserve<float>(int64_t{product.slices} * product.rows * product.groups * product.sum_width());
  tiled.input_scales = workspace.scales.reserve<float>(product.places());
  launch(round_kernel, step.stream, product.places(), threads_for(product.inputs, kRowWarps), 0, tiled);
  if (product.routing.data) {
    tiled.order = workspace.indices.reserve<int>(product.rows + tiled.run_count * sizeof(Run) / sizeof(int));
    tiled.runs = reinterpret_cast<Run*>(tiled.order + product.rows);
    launch(sort_kernel, step.stream, 1, kSortingThreads, 2 * experts * sizeof(int), tiled);
  }
  int blocks = 0;
  for (int part = 0; part < product.part_count; ++part) blocks += blocks_of(product.parts[part]);
  launch(wide ? tiled_kernel<4> : tiled_kernel<2>, step.stream,
         dim3(tiled.run_count, blocks, product.slices * product.groups), kBlockThreads,
         2 * tiled.run_rows * tiled.chunk_pieces() * sizeof(uint4), tiled);
  return {tiled.sums, tiled.input_scales};
}

}  // namespace inferrel::cuda

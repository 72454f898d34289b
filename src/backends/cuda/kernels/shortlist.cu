// The largest values of long rows, so that sampling needs a few hundred bytes from the GPU and not a megabyte.
//
// Columns fall into classes by their remainder. The k-th largest of the classes' maxima is at most the row's k-th
// largest, and few values reach it; those are then ranked by counting.

#include "backends/cuda/kernels/cells.cuh"

namespace inferrel::cuda {
namespace {

constexpr int kClasses = kLongestShortlist;
constexpr int kCellValues = 8;
constexpr int kPickingThreads = 1024;
constexpr int kSharers = kPickingThreads / kClasses;

/// A value and its column as one number. No two of a row are equal, and none is 0.
using Key = uint64_t;

struct Picking {
  DeviceRows x;
  DeviceRows out;
  Token* columns;
  int cells;    ///< In a row. Each has kCellValues values of one class.
  Key* maxima;  ///< Of the cells.
  Key* spill;   ///< For candidates that do not fit in shared memory.

  __device__ Key key(int row, int cell, int index) const {
    const int column = (cell / kClasses * kCellValues + index) * kClasses + cell % kClasses;
    return column < x.width ? Key{rank_of(x.row(row)[column])} << 32 | ~static_cast<uint32_t>(column) : 0;
  }

  __device__ void operator()(int row, int cell) const {
    Key largest = 0;
#pragma unroll
    for (int index = 0; index < kCellValues; ++index) largest = max(largest, key(row, cell, index));
    maxima[int64_t{row} * cells + cell] = largest;
  }
};

__global__ __launch_bounds__(kPickingThreads) void pick_kernel(const __grid_constant__ Picking picking) {
  __shared__ Key keys[kPickingThreads];
  __shared__ Key class_maxima[kClasses];
  __shared__ Key bound;
  __shared__ int count;
  const int thread = threadIdx.x;
  const int row = blockIdx.x;
  const Key* maxima = picking.maxima + int64_t{row} * picking.cells;
  if (thread == 0) count = 0;
  take_turn();
  Key own = 0;
#pragma unroll 8
  for (int cell = thread; cell < picking.cells; cell += kPickingThreads) own = max(own, maxima[cell]);
  keys[thread] = own;
  __syncthreads();
  if (thread < kClasses) {
    Key largest = 0;
    for (int i = thread; i < kPickingThreads; i += kClasses) largest = max(largest, keys[i]);
    class_maxima[thread] = largest;
  }
  __syncthreads();
  const Key judged = class_maxima[thread / kSharers];
  int larger = 0;
#pragma unroll 8
  for (int other = thread % kSharers; other < kClasses; other += kSharers) larger += class_maxima[other] > judged;
  if (lane_sum<kSharers>(larger) == picking.out.width - 1 && thread % kSharers == 0) bound = judged;
  __syncthreads();

  const auto candidate = [&](int index) -> Key& {
    return index < kPickingThreads ? keys[index] : picking.spill[int64_t{row} * picking.x.width + index];
  };
  // Which of a thread's cells matter is settled first, so that the warp reads them all at once.
  for (int first = thread; own >= bound && first < picking.cells; first += 32 * kPickingThreads) {
    uint32_t reached = 0;
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const int cell = first + i * kPickingThreads;
      reached |= static_cast<uint32_t>((cell < picking.cells ? maxima[cell] : 0) >= bound) << i;
    }
    for (; reached != 0; reached &= reached - 1) {
      Key found[kCellValues];
#pragma unroll
      for (int i = 0; i < kCellValues; ++i)
        found[i] = picking.key(row, first + (__ffs(reached) - 1) * kPickingThreads, i);
#pragma unroll
      for (const Key key : found) {
        if (key >= bound) candidate(atomicAdd(&count, 1)) = key;
      }
    }
  }
  __syncthreads();
  for (int index = thread; index < count; index += kPickingThreads) {
    const Key key = candidate(index);
    const auto column = static_cast<Token>(~key);
    const float value = picking.x.row(row)[column];
    int place = 0;
    for (int other = 0; other < count; ++other) place += candidate(other) > key;
    if (place >= picking.out.width) continue;
    picking.out.row(row)[place] = value;
    picking.columns[row * picking.out.width + place] = column;
  }
}

}  // namespace

void shortlist(const Stream& stream, Workspace& workspace, DeviceRows x, DeviceRows out, Token* columns) {
  const int cells = pieces(x.width, kClasses * kCellValues) * kClasses;
  const Picking picking{x,
                        out,
                        columns,
                        cells,
                        workspace.indices.reserve<Key>(int64_t{x.count} * cells),
                        workspace.sums.reserve<Key>(int64_t{x.count} * x.width)};
  for_each_cell(stream, x.count, cells, picking);
  launch(pick_kernel, stream, x.count, kPickingThreads, 0, picking);
}

}  // namespace inferrel::cuda

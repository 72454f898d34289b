// Scores every key for each query, and picks the best.

#include "backends/cuda/kernels/attention.cuh"

namespace inferrel::cuda {
namespace {

/// Rows whose ranks are in working memory at once.
constexpr int kRankedRows = 128;

struct Ranking {
  Attending a;
  DeviceRows weights;
  DeviceRows out;
  uint32_t* ranks;
  int first_row;

  __device__ uint32_t* ranks_of(int index) const { return ranks + int64_t{index} * a.batch.reach; }

  __device__ void operator()(int index, int position) const {
    const int row = first_row + index;
    const Attended sequence = a.sequence(a.axis.sequence_of(row));
    const int keys = sequence.position + row - sequence.first_row + 1;
    if (position >= keys || keys <= out.width) return;
    const float* key = key_at(a, sequence, position, 0);
    float score = 0;
    for (int head = 0; head < weights.width; ++head) {
      const float* query = a.queries.rows.row(row) + head * a.keys.width;
      float dot = 0;
      for (int i = 0; i < a.keys.width; ++i) dot = fmaf(query[i], key[i], dot);
      score = fmaf(activated(Activation::relu, dot), weights.row(row)[head], score);
    }
    ranks_of(index)[position] = rank_of(score);
  }
};

/// A block for each row, and a run of its positions for each thread.
__global__ __launch_bounds__(kBlockThreads) void choose_kernel(const __grid_constant__ Ranking ranking) {
  __shared__ int2 counts[kBlockThreads];
  take_turn();
  const int row = ranking.first_row + blockIdx.x;
  const Attended sequence = ranking.a.sequence(ranking.a.axis.sequence_of(row));
  const int keys = sequence.position + row - sequence.first_row + 1;
  const int wanted = ranking.out.width;
  float* out = ranking.out.row(row);
  if (keys <= wanted) {
    for (int i = threadIdx.x; i < wanted; i += kBlockThreads) out[i] = static_cast<float>(i < keys ? i : -1);
    return;
  }
  // The rank of the last pick, bit by bit.
  const uint32_t* ranks = ranking.ranks_of(blockIdx.x);
  uint32_t bound = 0;
  for (uint32_t bit = 1U << 31; bit != 0; bit >>= 1) {
    float reached = 0;
    for (int i = threadIdx.x; i < keys; i += kBlockThreads) reached += ranks[i] >= (bound | bit) ? 1 : 0;
    if (block_sum(reached) >= static_cast<float>(wanted)) bound |= bit;
  }

  const int thread = threadIdx.x;
  const int begin = thread * pieces(keys, kBlockThreads);
  const int end = min(begin + pieces(keys, kBlockThreads), keys);
  int2 own{};  // above the bound, and at it
  for (int i = begin; i < end; ++i) own = {own.x + (ranks[i] > bound), own.y + (ranks[i] == bound)};
  counts[thread] = own;
  __syncthreads();
  int ties = wanted;
  int2 before{};
  for (int other = 0; other < kBlockThreads; ++other) {
    ties -= counts[other].x;
    if (other < thread) before = {before.x + counts[other].x, before.y + counts[other].y};
  }
  out += before.x + min(before.y, ties);
  for (int i = begin; i < end; ++i) {
    if (ranks[i] > bound || (ranks[i] == bound && before.y++ < ties)) *out++ = static_cast<float>(i);
  }
}

}  // namespace

void pick_keys(const Attending& attending, DeviceRows weights, const Step& step) {
  const int64_t ranks = int64_t{std::min(step.out.count, +kRankedRows)} * step.batch.reach;
  Ranking ranking{attending, weights, step.out, step.workspace.indices.reserve<uint32_t>(ranks), 0};
  for (; ranking.first_row < step.out.count; ranking.first_row += kRankedRows) {
    const int rows = std::min(step.out.count - ranking.first_row, +kRankedRows);
    for_each_cell(step.stream, rows, step.batch.reach, ranking);
    launch(choose_kernel, step.stream, rows, kBlockThreads, 0, ranking);
  }
}

}  // namespace inferrel::cuda

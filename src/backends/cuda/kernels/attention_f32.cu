// Attention for `--precision f32`: plain, and without tensor cores. A head's page has a row for each position, with its
// key and then its value.

#include "backends/cuda/kernels/attention.cuh"

namespace inferrel::cuda {
namespace {

__device__ void copy_head(const Heads& heads, int row, int head, float* out) {
  const Head source(heads, row, head);
  for (int first = 4 * own_lane(); first < heads.width; first += 4 * kLanes) {
    store(out + first, heads.width - first, source.four(first));
  }
}

/// A warp for each row and head.
__global__ void copy_kernel(const __grid_constant__ Attending a) {
  take_turn();
  const int row = blockIdx.x;
  const Attended sequence = a.sequence(a.axis.sequence_of(row));
  float* const key = key_at(a, sequence, sequence.position + row - sequence.first_row, blockIdx.y);
  copy_head(a.keys, row, blockIdx.y, key);
  copy_head(a.values, row, blockIdx.y, key + a.keys.width);
}

/// A warp for each row and head. Each lane scores one key of a run, and then sums some columns of the run's values.
__global__ void attend_kernel(const __grid_constant__ Attending a) {
  __shared__ float shares[kLanes];
  take_turn();
  const int row = blockIdx.x;
  const int head = blockIdx.y;
  const int kv_head = head / a.group;
  const Attended sequence = a.sequence(a.axis.sequence_of(row));
  const int position = sequence.position + row - sequence.first_row;
  const int begin = a.first_key(position);
  const int end = a.picks.data ? min(position + 1, a.picks.width) : a.end_key(sequence, position);
  const auto key_of = [&](int index) {
    return key_at(a, sequence, a.picks.data ? static_cast<int>(a.picks.row(row)[index]) : index, kv_head);
  };
  float* const query = shared_memory<float>();
  float* const sums = query + a.keys.width;
  copy_head(a.queries, row, head, query);
  for (int column = own_lane(); column < a.values.width; column += kLanes) sums[column] = 0;

  float largest = a.sinks ? a.sinks[head] : -1e30F;
  float total = a.sinks ? 1 : 0;
  for (int first = begin; first < end; first += kLanes) {
    __syncwarp();
    float score = -INFINITY;
    if (const int other = first + own_lane(); other < end) {
      const float* key = key_of(other);
      float dot = 0;
      for (int i = 0; i < a.keys.width; ++i) dot = fmaf(query[i], key[i], dot);
      score = a.changed(dot * a.scale, head, position, other);
    }
    const float raised = fmaxf(largest, lane_max(score));
    const float fade = expf(largest - raised);
    largest = raised;
    shares[own_lane()] = expf(score - largest);
    total = fmaf(total, fade, lane_sum(shares[own_lane()]));
    __syncwarp();
    for (int column = own_lane(); column < a.values.width; column += kLanes) {
      float sum = 0;
      for (int i = 0; i < kLanes && first + i < end; ++i) {
        sum = fmaf(shares[i], key_of(first + i)[a.keys.width + column], sum);
      }
      sums[column] = fmaf(sums[column], fade, sum);
    }
  }
  for (int column = own_lane(); column < a.values.width; column += kLanes) {
    a.out.row(row)[head * a.values.width + column] = sums[column] / total;
  }
}

}  // namespace

int f32_head_bytes(const Heads& keys, const Heads& values) {
  return kPagePositions * (keys.width + values.width) * sizeof(float);
}

void store_f32(const Attending& attending, const Step& step) {
  launch(copy_kernel, step.stream, dim3(step.axis.rows, attending.kv_heads), kLanes, 0, attending);
}

void attend_f32(const Attending& attending, const Step& step) {
  if (attending.keys.rows.data) store_f32(attending, step);
  launch(attend_kernel, step.stream, dim3(step.axis.rows, attending.heads), kLanes,
         (attending.keys.width + attending.values.width) * sizeof(float), attending);
}

}  // namespace inferrel::cuda

// Choosing experts, and moving rows to and from their choices.

#include "backends/cuda/kernels/formulas.cuh"

namespace inferrel::cuda {
namespace {

struct Routing {
  DeviceRows logits;
  DeviceRows out;
  const float* selection_bias;
  op::Route::Scoring scoring;
  bool renormalize;
  float scale;
  float margin;
  int groups;
  int groups_used;
  int group_members;
};

/// The warp finds the first of the largest ranks, which is then out of the running.
__device__ int take_best(float* ranks, int count) {
  uint32_t own = 0;
  int place = 0;
  for (int i = own_lane(); i < count; i += kLanes) {
    if (rank_of(ranks[i]) <= own) continue;
    own = rank_of(ranks[i]);
    place = i;
  }
  const bool has_best = own == __reduce_max_sync(kAllLanes, own);
  place = __reduce_min_sync(kAllLanes, has_best ? place : count);
  __syncwarp();
  if (own_lane() == 0) ranks[place] = -INFINITY;
  __syncwarp();
  return place;
}

__device__ void exclude_weak_groups(const Routing& routing, float* ranks, float* spare, float* strengths) {
  const int members = routing.logits.width / routing.groups;
  for (int i = own_lane(); i < routing.logits.width; i += kLanes) spare[i] = ranks[i];
  __syncwarp();
  for (int group = 0; group < routing.groups; ++group) {
    float strength = 0;
    for (int taken = 0; taken < routing.group_members; ++taken) {
      strength += ranks[group * members + take_best(spare + group * members, members)];
    }
    if (own_lane() == 0) strengths[group] = strength;
  }
  __syncwarp();
  for (int taken = 0; taken < routing.groups_used; ++taken) take_best(strengths, routing.groups);
  for (int i = own_lane(); i < routing.logits.width; i += kLanes) {
    if (strengths[i / members] != -INFINITY) ranks[i] = -INFINITY;
  }
  __syncwarp();
}

/// The softmax of a pick among itself and those still in the running that come close to it.
__device__ float share_among_close(const Routing& routing, float picked, const float* rest) {
  float total = 0;
  for (int i = own_lane(); i < routing.logits.width; i += kLanes) {
    const bool is_far = (picked - rest[i]) / fmaxf(fabsf(rest[i]), picked) > routing.margin;  // NaN is not
    if (!is_far) total += expf(rest[i] - picked);
  }
  return 1 / (1 + lane_sum(total));
}

/// A warp for each row.
__global__ void route_kernel(const __grid_constant__ Routing routing) {
  take_turn();
  const int experts = routing.logits.width;
  const int count = routing.out.width / 2;
  const bool sparse = routing.scoring == op::Route::sparse_mixer;
  const bool sigmoids = routing.scoring == op::Route::sigmoid;
  float* const logits = shared_memory<float>();
  float* const scores = logits + experts;
  float* const ranks = scores + experts;
  float* const spare = ranks + experts;
  float largest = -INFINITY;
  bool has_nan = false;
#pragma unroll 4
  for (int i = own_lane(); i < experts; i += kLanes) {
    logits[i] = routing.logits.row(blockIdx.x)[i];
    largest = fmaxf(largest, logits[i]);
    has_nan |= rank_of(logits[i]) == rank_of(NAN);
  }
  largest = lane_max(largest);
  float total = 0;
  for (int i = own_lane(); i < experts; i += kLanes)
    total += scores[i] = sigmoids ? sigmoid(logits[i]) : expf(logits[i] - largest);
  total = sigmoids ? 1 : lane_sum(total);
  for (int i = own_lane(); i < experts; i += kLanes) {
    scores[i] /= total;
    ranks[i] = (sparse ? logits[i] : scores[i]) + (routing.selection_bias ? routing.selection_bias[i] : 0);
  }
  __syncwarp();
  if (routing.groups_used < routing.groups) exclude_weak_groups(routing, ranks, spare, spare + experts);

  float* const out = routing.out.row(blockIdx.x);
  total = 1e-20F;  // sigmoids can all be 0
  for (int choice = 0; choice < count; ++choice) {
    const int expert = take_best(ranks, experts);
    const float weight = sparse ? share_among_close(routing, logits[expert], ranks) : scores[expert];
    total += weight;
    if (own_lane() != choice % kLanes) continue;
    out[choice] = static_cast<float>(expert);
    spare[choice] = weight;
  }
  const float scale = __any_sync(kAllLanes, has_nan) ? NAN : routing.scale;
  for (int choice = own_lane(); choice < count; choice += kLanes) {
    out[count + choice] = spare[choice] / (routing.renormalize ? total : 1) * scale;
  }
}

}  // namespace

void run(const op::Route& route, const Step& step) {
  launch(route_kernel, step.stream, step.out.count, kLanes, 5 * step.inputs[0].width * sizeof(float),
         Routing{step.inputs[0], step.out, step.on_gpu(route.selection_bias), route.scoring, route.renormalize,
                 route.scale, route.margin, static_cast<int>(route.groups), static_cast<int>(route.groups_used),
                 static_cast<int>(route.group_members)});
}

void run(const op::Spread& /*spread*/, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const DeviceRows routing = step.inputs[1];
  const int choices = routing.width / 2;
  fill(step, [=] __device__(int row, int column) {
    return x.row(row / choices)[column] * routing.row(row / choices)[choices + row % choices];
  });
}

void run(const op::Mix& /*mix*/, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const DeviceRows routing = step.inputs[1];
  const DeviceRows out = step.out;
  const int choices = routing.width / 2;
  for_each_cell(step.stream, out.count, out.width, [=] __device__(int row, int column) {
    float sum = 0;
    _Pragma("unroll 8") for (int choice = 0; choice < choices; ++choice) {
      sum = fmaf(x.row(row * choices + choice)[column], routing.row(row)[choices + choice], sum);
    }
    out.row(row)[column] = sum;
  });
}

}  // namespace inferrel::cuda

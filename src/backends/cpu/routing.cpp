// Choosing experts, and moving rows to and from their choices.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "backends/cpu/step.h"

namespace inferrel::cpu {
namespace {

constexpr float kExcluded = -std::numeric_limits<float>::infinity();

void score(const op::Route& route, const Kernels& kernels, std::span<const float> logits, std::span<float> scores) {
  const int64_t count = std::ssize(logits);
  if (route.scoring == op::Route::sigmoid)
    return kernels.activate(Activation::sigmoid, logits.data(), count, scores.data());
  const float largest = std::ranges::max(logits);
  std::ranges::transform(logits, scores.begin(), [&](float logit) { return logit - largest; });
  kernels.activate(Activation::exp, scores.data(), count, scores.data());
  const float total = kernels.sum(scores.data(), count);
  for (float& share : scores) share /= total;
}

/// The place of the largest rank, which is then out of the running.
int64_t take_best(std::span<float> ranks) {
  const auto best = std::ranges::max_element(ranks);
  *best = kExcluded;
  return best - ranks.begin();
}

void exclude_weak_groups(const op::Route& route, std::span<float> ranks, std::span<float> spare,
                         std::span<float> strengths) {
  const int64_t members = std::ssize(ranks) / route.groups;
  std::ranges::copy(ranks, spare.begin());
  for (int64_t group = 0; group < route.groups; ++group) {
    strengths[group] = 0;
    for (int64_t taken = 0; taken < route.group_members; ++taken) {
      strengths[group] += ranks[group * members + take_best(spare.subspan(group * members, members))];
    }
  }
  for (int64_t taken = 0; taken < route.groups_used; ++taken) take_best(strengths.first(route.groups));
  for (int64_t group = 0; group < route.groups; ++group) {
    if (strengths[group] != kExcluded) std::fill_n(&ranks[group * members], members, kExcluded);
  }
}

/// The softmax of a pick among itself and those still in the running that come close to it.
float share_among_close(const op::Route& route, float picked, std::span<const float> rest) {
  float total = 1;
  for (const float logit : rest) {
    const bool is_far = (picked - logit) / std::max(std::abs(logit), picked) > route.margin;  // NaN is not
    if (!is_far) total += std::exp(logit - picked);
  }
  return 1 / total;
}

}  // namespace

void run(const op::Route& route, const Step& step) {
  const Rows& logits = step.inputs[0];
  const int64_t experts = logits.width;
  const bool sparse = route.scoring == op::Route::sparse_mixer;
  const Rows scratch = step.thread_scratch(4 * experts);
  step.for_each(logits.count, route.count * experts, [&](int64_t row, int thread) {
    const auto part = [&](int number) { return scratch[thread].subspan(number * experts, experts); };
    const std::span<float> scores = part(0);
    const std::span<float> ranks = part(1);
    score(route, step.kernels, logits[row], scores);
    std::ranges::copy(sparse ? logits[row] : scores, ranks.begin());
    if (!route.selection_bias.empty())
      step.kernels.add(ranks.data(), route.selection_bias.data(), experts, ranks.data());
    if (route.groups_used < route.groups) exclude_weak_groups(route, ranks, part(2), part(3));

    const std::span<float> weights = step.out[row].subspan(route.count);
    for (int64_t choice = 0; choice < route.count; ++choice) {
      const int64_t expert = take_best(ranks);
      step.out[row][choice] = static_cast<float>(expert);
      weights[choice] = sparse ? share_among_close(route, logits[row][expert], ranks) : scores[expert];
    }
    // Sigmoids can all be 0.
    const float total = route.renormalize ? std::accumulate(weights.begin(), weights.end(), 1e-20F) : 1;
    for (float& weight : weights) weight = weight / total * route.scale;
  });
}

void run(const op::Spread& /*spread*/, const Step& step) {
  const Rows& routing = step.inputs[1];
  const int64_t choices = routing.width / 2;
  step.for_each_row([&](int64_t row) {
    std::ranges::fill(step.out[row], 0.0F);
    step.kernels.add_scaled(step.inputs[0].row(row / choices), routing[row / choices][choices + row % choices],
                            step.out.width, step.out.row(row));
  });
}

void run(const op::Mix& /*mix*/, const Step& step) {
  const Rows& routing = step.inputs[1];
  const int64_t choices = routing.width / 2;
  step.for_each_row([&](int64_t row) {
    std::ranges::fill(step.out[row], 0.0F);
    for (int64_t choice = 0; choice < choices; ++choice) {
      step.kernels.add_scaled(step.inputs[0].row(row * choices + choice), routing[row][choices + choice],
                              step.out.width, step.out.row(row));
    }
  });
}

}  // namespace inferrel::cpu

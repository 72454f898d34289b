// Operations in which each row stands alone.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/cpu/step.h"

namespace inferrel::cpu {

void run(const op::Input& /*input*/, const Step& step) {
  const int64_t width = step.out.width;
  step.for_each_row([&](int64_t row) {
    if (step.batch.tokens.empty()) {
      std::ranges::copy(step.batch.vectors.subspan(row * width, width), step.out.row(row));
    } else {
      *step.out.row(row) = static_cast<float>(step.batch.tokens[row]);
    }
  });
}

void run(const op::Embed& /*embed*/, const Step& step) {
  step.for_each_row([&](int64_t row) {
    step.matrices[0]->unpack_row(static_cast<int64_t>(*step.inputs[0].row(row)), step.out.row(row));
  });
}

void run(const op::Concat& /*concat*/, const Step& step) {
  step.for_each_row([&](int64_t row) {
    float* out = step.out.row(row);
    for (const Rows& input : step.inputs) out = std::ranges::copy(input[row], out).out;
  });
}

void run(const op::Arithmetic& arithmetic, const Step& step) {
  const auto kernel = arithmetic.kind == op::Arithmetic::add ? step.kernels.add : step.kernels.multiply;
  step.for_each_row([&](int64_t row) {
    kernel(step.inputs[0].row(row), step.inputs[1].row(row), step.out.width, step.out.row(row));
  });
}

void run(const op::Activate& activate, const Step& step) {
  step.for_each_row([&](int64_t row) {
    step.kernels.activate(activate.function, step.inputs[0].row(row), step.out.width, step.out.row(row));
  });
}

void run(const op::Norm& norm, const Step& step) {
  step.for_each_row(
      [&](int64_t row) { step.kernels.normalize(norm, step.inputs[0].row(row), step.out.width, step.out.row(row)); });
}

void run(const op::Route& route, const Step& step) {
  const Rows& logits = step.inputs[0];
  const Rows scratch = step.thread_scratch(logits.width);
  step.for_each(logits.count, route.count * logits.width, [&](int64_t row, int thread) {
    const std::span<float> shares = scratch[thread];
    const float largest = *std::ranges::max_element(logits[row]);
    std::ranges::transform(logits[row], shares.begin(), [&](float logit) { return std::exp(logit - largest); });
    const float all = std::accumulate(shares.begin(), shares.end(), 0.0F);
    const std::span<float> weights = step.out[row].subspan(route.count);
    for (int64_t choice = 0; choice < route.count; ++choice) {
      const auto best = std::ranges::max_element(shares);
      step.out[row][choice] = static_cast<float>(best - shares.begin());
      weights[choice] = std::exchange(*best, -1.0F);
    }
    // A NaN is never among the largest, but must not vanish.
    const bool renormalize = route.renormalize && !std::isnan(all);
    const float total = renormalize ? std::accumulate(weights.begin(), weights.end(), 0.0F) : all;
    for (float& weight : weights) weight /= total;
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

void run(const op::RopeAngles& angles, const Step& step) {
  const int64_t pairs = std::ssize(angles.frequencies);
  step.for_each_row([&](int64_t row) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      // In F32, as the models were trained.
      const float angle = *step.inputs[0].row(row) * angles.frequencies[pair];
      step.out[row][pair] = angles.magnitude * std::cos(angle);
      step.out[row][pairs + pair] = angles.magnitude * std::sin(angle);
    }
  });
}

void run(const op::Rope& rope, const Step& step) {
  step.for_each_row([&](int64_t row) {
    step.kernels.rotate(rope, step.inputs[1][row], step.inputs[0].row(row), step.out.width, step.out.row(row));
  });
}

}  // namespace inferrel::cpu

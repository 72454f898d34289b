// Operations in which each row stands alone.

#include <algorithm>
#include <cmath>

#include "backends/cpu/step.h"
#include "base/error.h"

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

void run(const op::Embed& embed, const Step& step) {
  for (int64_t row = 0; row < step.out.count; ++row) {
    if (const float id = *step.inputs[0].row(row); !(id >= 0 && id < static_cast<float>(embed.table.outputs())))
      fail("{} has no row {}; check that the model's settings and weights belong together", embed.table.name, id);
  }
  step.for_each_row([&](int64_t row) {
    step.matrices[0]->unpack_row(static_cast<int64_t>(*step.inputs[0].row(row)), step.out.row(row));
  });
}

void run(const op::SliceHeads& slice, const Step& step) {
  const Rows& x = step.inputs[0];
  const int64_t width = step.out.width / slice.heads;
  step.for_each_row([&](int64_t row) {
    for (int64_t head = 0; head < slice.heads; ++head) {
      std::copy_n(x.row(row) + head * x.width / slice.heads + slice.first, width, step.out.row(row) + head * width);
    }
  });
}

void run(const op::Concat& concat, const Step& step) {
  step.for_each_row([&](int64_t row) {
    float* out = step.out.row(row);
    for (int64_t head = 0; head < concat.heads; ++head) {
      for (const Rows& x : step.inputs)
        out = std::copy_n(x.row(row) + head * x.width / concat.heads, x.width / concat.heads, out);
    }
  });
}

void run(const op::Repeat& repeat, const Step& step) {
  const Rows& x = step.inputs[0];
  const int64_t times = step.out.width / x.width;
  step.for_each_row([&](int64_t row) {
    float* out = step.out.row(row);
    for (const float* run = x.row(row); run != x.row(row) + x.width; run += repeat.span) {
      if (repeat.span == 1) {
        out = std::fill_n(out, times, *run);
      } else {
        for (int64_t time = 0; time < times; ++time) out = std::copy_n(run, repeat.span, out);
      }
    }
  });
}

void run(const op::SumHeads& /*sum*/, const Step& step) {
  const Rows& x = step.inputs[0];
  const int64_t span = x.width / step.out.width;
  step.for_each(x.count, x.width, [&](int64_t row, int /*thread*/) {
    for (int64_t head = 0; head < step.out.width; ++head)
      step.out[row][head] = step.kernels.sum(x.row(row) + head * span, span);
  });
}

void run(const op::Clamp& clamp, const Step& step) {
  step.for_each_row(
      [&](int64_t row) { step.kernels.clamp(clamp, step.inputs[0].row(row), step.out.width, step.out.row(row)); });
}

void run(const op::Custom& custom, const Step& step) {
  const size_t count = step.inputs.size();
  auto* const all_inputs = step.workspace.shared.reserve<std::span<const float>>(step.out.count * count);
  step.for_each_row([&](int64_t row) {
    const std::span inputs(all_inputs + row * count, count);
    std::ranges::transform(step.inputs, inputs.begin(), [&](const Rows& x) { return x[row]; });
    custom.function(inputs, step.out[row]);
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

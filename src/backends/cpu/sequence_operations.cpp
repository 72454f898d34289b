// Operations that run along each sequence's rows.

#include <algorithm>
#include <cmath>

#include "backends/cpu/step.h"

namespace inferrel::cpu {
namespace {

Rows rows_of(const Rows& all, Starts starts, int64_t sequence) {
  return block(all, starts[sequence], starts[sequence + 1] - starts[sequence], 0, all.width);
}

constexpr int64_t kStrip = 64;
/// In doubles, since a song has millions of rows.
using Totals = std::array<double, kStrip>;

/// Calls body(sequence, first column, rows) on strips of the first input's columns, for sums over time.
void for_each_strip(const Step& step, const auto& body) {
  const Rows& x = step.inputs[0];
  const int64_t strips = ceil_div(x.width, kStrip);
  const int64_t sequences = std::ssize(step.batch.segments);
  step.for_each(sequences * strips, kStrip * ceil_div(x.count, sequences), [&](int64_t index, int /*thread*/) {
    const Rows rows = rows_of(x, step.input_starts, index / strips);
    const int64_t column = index % strips * kStrip;
    body(index / strips, column, block(rows, 0, rows.count, column, std::min(kStrip, x.width - column)));
  });
}

/// The mean over rows of term(value, column).
Totals column_means(const Rows& x, const auto& term) {
  Totals totals{};
  for (int64_t row = 0; row < x.count; ++row) {
    for (int64_t column = 0; column < x.width; ++column) totals[column] += term(x.row(row)[column], column);
  }
  for (double& total : totals) total /= static_cast<double>(x.count);
  return totals;
}

Totals column_means(const Rows& x) {
  return column_means(x, [](double value, int64_t /*column*/) { return value; });
}

/// One head's matrix in a sequence's recurrent state, cleared if the sequence starts here.
float* recurrent_head(const Step& step, int state, int64_t sequence, int64_t head) {
  const Segment& segment = step.batch.segments[sequence];
  const int64_t floats = step.kernels.recurrent_floats(step.states[state].key_width, step.states[state].value_width);
  float* matrix = reinterpret_cast<float*>(segment.state[state][0]) + head * floats;
  if (segment.position == 0) std::fill_n(matrix, floats, 0.0F);
  return matrix;
}

}  // namespace

void run(const op::Positions& /*positions*/, const Step& step) {
  step.for_each_row([&](int64_t row) {
    const int64_t sequence = sequence_of(step.starts, row);
    *step.out.row(row) = static_cast<float>(step.batch.segments[sequence].position + row - step.starts[sequence]);
  });
}

void run(const op::NormOverTime& norm, const Step& step) {
  for_each_strip(step, [&](int64_t sequence, int64_t first, const Rows& x) {
    const Totals means = column_means(x);
    const Totals variances = column_means(
        x, [&](double value, int64_t column) { return (value - means[column]) * (value - means[column]); });
    Totals factors{};
    Totals offsets{};
    for (int64_t column = 0; column < x.width; ++column) {
      factors[column] =
          (norm.weight.empty() ? 1 : norm.weight[first + column]) / std::sqrt(variances[column] + norm.epsilon);
      offsets[column] = (norm.bias.empty() ? 0 : norm.bias[first + column]) - means[column] * factors[column];
    }
    for (int64_t row = 0; row < x.count; ++row) {
      float* out = step.out.row(step.starts[sequence] + row) + first;
      for (int64_t column = 0; column < x.width; ++column) {
        out[column] = static_cast<float>(x.row(row)[column] * factors[column] + offsets[column]);
      }
    }
  });
}

void run(const op::CausalConv& conv, const Step& step) {
  const int64_t width = step.out.width;
  const int64_t earlier = step.states[conv.state].key_width;
  for (int64_t sequence = 0; sequence < std::ssize(step.batch.segments); ++sequence) {
    const Rows x = rows_of(step.inputs[0], step.starts, sequence);
    float* kept = recurrent_head(step, conv.state, sequence, 0);
    const auto input = [&](int64_t row) { return row < 0 ? kept + (earlier + row) * width : x.row(row); };
    step.for_each(x.count, width, [&](int64_t row, int /*thread*/) {
      float* out = step.out.row(step.starts[sequence] + row);
      step.kernels.multiply(input(row - earlier), conv.taps.data(), width, out);
      for (int64_t tap = 1; tap <= earlier; ++tap) {
        step.kernels.add_product(input(row - earlier + tap), &conv.taps[tap * width], width, out);
      }
    });
    for (int64_t row = 0; row < earlier; ++row) std::copy_n(input(x.count - earlier + row), width, kept + row * width);
  }
}

void run(const op::DeltaRule& rule, const Step& step) {
  const StateSpec& state = step.states[rule.state];
  const int64_t heads = rule.value_heads;
  step.for_each(std::ssize(step.batch.segments) * heads, state.key_width * state.value_width, [&](int64_t index, int) {
    const int64_t sequence = index / heads;
    const int64_t head = index % heads;
    const auto part = [&](const Rows& all, int64_t number, int64_t width) {
      const Rows rows = rows_of(all, step.starts, sequence);
      return block(rows, 0, rows.count, number * width, width);
    };
    step.kernels.delta_rule({.queries = part(step.inputs[0], head % rule.key_heads, state.key_width),
                             .keys = part(step.inputs[1], head % rule.key_heads, state.key_width),
                             .values = part(step.inputs[2], head, state.value_width),
                             .log_decay = part(step.inputs[3], head, 1),
                             .beta = part(step.inputs[4], head, 1),
                             .out = part(step.out, head, state.value_width),
                             .state = recurrent_head(step, rule.state, sequence, head)});
  });
}

void run(const op::SelectOutputs& /*select*/, const Step& step) {
  step.for_each_row([&](int64_t row) {
    const int64_t next = sequence_of(step.starts, row) + 1;
    std::ranges::copy(step.inputs[0][step.input_starts[next] - (step.starts[next] - row)], step.out.row(row));
  });
}

void run(const op::Pool& pool, const Step& step) {
  for_each_strip(step, [&](int64_t sequence, int64_t first, const Rows& x) {
    float* out = step.out.row(sequence) + first;
    if (pool.kind == Pooling::mean) {
      std::copy_n(column_means(x).begin(), x.width, out);
    } else {
      std::ranges::copy(x[pool.kind == Pooling::cls ? 0 : x.count - 1], out);
    }
  });
}

}  // namespace inferrel::cpu

// Operations that sum each column over a sequence's rows.

#include <algorithm>
#include <cmath>

#include "backends/cpu/encoder_kernels.h"
#include "backends/cpu/step.h"

namespace inferrel::cpu {
namespace {

/// Rows that are summed in F32. Their sums are merged in doubles, since a song has millions of rows.
constexpr int64_t kStretchRows = 128;

struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;  ///< Of the distances from the mean.

  void merge(const Moments& more) {
    const double distance = more.mean - mean;
    const double share = more.count / (count + more.count);
    squares += more.squares + distance * distance * count * share;
    mean += distance * share;
    count += more.count;
  }
};

/// Calls body(sequence, the moments of each of the first input's columns).
void for_each_sequence(const Step& step, const auto& body) {
  const Rows& x = step.inputs[0];
  const std::span<const Stretch> stretches = cut_sequences(step, step.input_starts, kStretchRows);
  const int64_t count = std::ssize(stretches);
  const int64_t stride = round_up(2 * x.width, 16);
  const Rows sums{step.workspace.shared.reserve<float>(count * stride), count, 2 * x.width, stride};
  step.for_each(count, kStretchRows * x.width, [&](int64_t index, int /*thread*/) {
    const auto [sequence, first, rows] = stretches[index];
    step.kernels.encoder->moments(block(x, step.input_starts[sequence] + first, rows, 0, x.width), sums.row(index),
                                  sums.row(index) + x.width);
  });
  auto* const all = step.workspace.per_thread.reserve<Moments>(step.pool.threads() * x.width);
  step.for_each(std::ssize(step.batch.segments), x.width, [&](int64_t sequence, int thread) {
    const std::span columns(all + thread * x.width, x.width);
    std::ranges::fill(columns, Moments{});
    for (const Stretch& stretch : std::ranges::equal_range(stretches, sequence, {}, &Stretch::sequence)) {
      const float* own = sums.row(&stretch - stretches.data());
      for (int64_t column = 0; column < x.width; ++column)
        columns[column].merge({static_cast<double>(stretch.count), own[column], own[x.width + column]});
    }
    body(sequence, columns);
  });
}

/// Gives activation((x - centres) * factors + bias), where choose(moments, centres, factors) fills those in for each
/// sequence.
void rescale(const Step& step, const Floats& bias, Activation activation, const auto& choose) {
  const int64_t width = step.out.width;
  const int64_t sequences = std::ssize(step.batch.segments);
  const Rows terms{step.workspace.indices.reserve<float>((2 * sequences + 1) * width), 2 * sequences + 1, width, width};
  const std::span<float> offsets = terms[2 * sequences];
  std::ranges::fill(offsets, 0.0F);
  std::ranges::copy(bias, offsets.begin());
  for_each_sequence(step, [&](int64_t sequence, std::span<const Moments> columns) {
    choose(columns, terms[2 * sequence], terms[2 * sequence + 1]);
  });
  step.for_each_row([&](int64_t row) {
    const float* centres = terms.row(2 * sequence_of(step.starts, row));
    float* out = step.out.row(row);
    step.kernels.encoder->rescale(step.inputs[0].row(row), centres, centres + width, offsets.data(), width, out);
    if (activation != Activation::identity) step.kernels.activate(activation, out, width, out);
  });
}

}  // namespace

void run(const op::NormOverTime& norm, const Step& step) {
  const auto choose = [&](std::span<const Moments> columns, std::span<float> centres, std::span<float> factors) {
    for (int64_t first = 0; first < std::ssize(columns); first += norm.span) {
      Moments group;
      for (const Moments& column : columns.subspan(first, norm.span)) group.merge(column);
      const double deviation = std::sqrt(group.squares / group.count + norm.epsilon);
      for (int64_t column = first; column < first + norm.span; ++column) {
        centres[column] = static_cast<float>(group.mean);
        factors[column] = static_cast<float>((norm.weight.empty() ? 1 : norm.weight[column]) / deviation);
      }
    }
  };
  rescale(step, norm.bias, norm.activation, choose);
}

void run(const op::ResponseNorm& norm, const Step& step) {
  const auto length = [](const Moments& x) { return std::sqrt(x.squares + x.count * x.mean * x.mean); };
  const auto choose = [&](std::span<const Moments> columns, std::span<float> centres, std::span<float> factors) {
    double total = 0;
    for (const Moments& column : columns) total += length(column);
    const double usual = total / static_cast<double>(columns.size()) + norm.epsilon;
    std::ranges::fill(centres, 0.0F);
    for (size_t column = 0; column < columns.size(); ++column)
      factors[column] = static_cast<float>(1 + norm.weight[column] * length(columns[column]) / usual);
  };
  rescale(step, norm.bias, Activation::identity, choose);
}

void run(const op::Pool& pool, const Step& step) {
  if (pool.kind == Pooling::mean) {
    return for_each_sequence(step, [&](int64_t sequence, std::span<const Moments> columns) {
      std::ranges::transform(columns, step.out.row(sequence),
                             [](const Moments& x) { return static_cast<float>(x.mean); });
    });
  }
  step.for_each_row([&](int64_t sequence) {
    const Rows x = rows_of(step.inputs[0], step.input_starts, sequence);
    std::ranges::copy(x[pool.kind == Pooling::cls ? 0 : x.count - 1], step.out.row(sequence));
  });
}

}  // namespace inferrel::cpu

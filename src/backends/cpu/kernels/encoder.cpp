// Depthwise convolutions, statistics over time, and attention within small blocks.

#include <cmath>

#include "backends/cpu/encoder_kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/encoder.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

void convolve_columns(const float* const* x, const Rows& taps, const Rows& out) {
  constexpr int kRows = EncoderKernels::kConvolvedRows;
  for_each_vector(out.width, [&](auto at) HWY_ATTR {
    VF32 sums[kRows];
    // The rows under the present tap. Each is loaded once, and moves through these.
    VF32 under[kRows];
    INFERREL_UNROLLED (int row = 0; row < kRows; ++row) sums[row] = hn::Zero(df);
    INFERREL_UNROLLED (int row = 1; row < kRows; ++row) under[row] = at.load(x[row - 1]);
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      const VF32 weight = at.load(taps.row(tap));
      INFERREL_UNROLLED (int row = 1; row < kRows; ++row) under[row - 1] = under[row];
      under[kRows - 1] = at.load(x[tap + kRows - 1]);
      INFERREL_UNROLLED (int row = 0; row < kRows; ++row) sums[row] = hn::MulAdd(under[row], weight, sums[row]);
    }
    INFERREL_UNROLLED (int row = 0; row < kRows; ++row) {
      if (row < out.count) at.store(sums[row], out.row(row));
    }
  });
}

void moments(const Rows& x, float* means, float* squares) {
  std::fill_n(means, x.width, 0.0F);
  std::fill_n(squares, x.width, 0.0F);
  // Welford's update, which needs one pass and keeps its precision under a large mean.
  for (int64_t row = 0; row < x.count; ++row) {
    const VF32 share = hn::Set(df, 1 / static_cast<float>(row + 1));
    const float* values = x.row(row);
    for_each_vector(x.width, [&](auto at) HWY_ATTR {
      const VF32 distance = hn::Sub(at.load(values), at.load(means));
      const VF32 mean = hn::MulAdd(distance, share, at.load(means));
      at.store(hn::MulAdd(distance, hn::Sub(at.load(values), mean), at.load(squares)), squares);
      at.store(mean, means);
    });
  }
}

void rescale(const float* x, const float* centres, const float* factors, const float* offsets, int64_t count,
             float* out) {
  for_each_vector(count, [&](auto at) HWY_ATTR {
    at.store(hn::MulAdd(hn::Sub(at.load(x), at.load(centres)), at.load(factors), at.load(offsets)), out);
  });
}

constexpr int kBlockRows = 4;

/// out[kBlockRows][b.stride] = a times b, whose stride is whole panels.
void multiply_rows(const float* const (&a)[kBlockRows], const Rows& b, float* out) {
  for (int64_t column = 0; column < b.stride; column += kPanelRows) {
    VF32 sums[kBlockRows * kPanelVectors];
    INFERREL_UNROLLED (VF32& sum : sums) sum = hn::Zero(df);
    for (int64_t k = 0; k < b.count; ++k) {
      INFERREL_UNROLLED (int i = 0; i < kBlockRows * kPanelVectors; ++i) {
        const VF32 right = hn::LoadU(df, b.row(k) + column + i % kPanelVectors * kLanes);
        sums[i] = hn::MulAdd(hn::Set(df, a[i / kPanelVectors][k]), right, sums[i]);
      }
    }
    INFERREL_UNROLLED (int i = 0; i < kBlockRows * kPanelVectors; ++i) {
      hn::StoreU(sums[i], df, out + i / kPanelVectors * b.stride + column + i % kPanelVectors * kLanes);
    }
  }
}

/// Turns one query's products into weights, and gives their sum.
float weigh(const BlockTask& task, int64_t query, const float* regions, float* scores) {
  const VF32 scale = hn::Set(df, task.scale);
  VF32 largest = hn::Set(df, -INFINITY);
  for_each_vector(task.keys.count, [&](auto at) HWY_ATTR {
    VF32 score = hn::MulAdd(at.load(scores), scale, at.load(task.bias.row(query)));
    if (task.regions) {
      const auto apart = hn::Ne(at.load(regions), hn::Set(df, regions[query]));
      score = hn::MaskedAddOr(score, apart, score, hn::Set(df, op::BlockAttention::kApart));
    }
    largest = hn::MaskedMaxOr(largest, hn::FirstN(df, at.count), largest, score);
    at.store(score, scores);
  });
  largest = hn::MaxOfLanes(df, largest);
  VF32 total = hn::Zero(df);
  for_each_vector(task.keys.count, [&](auto at) HWY_ATTR {
    const VF32 weight = at.within(exp_nonpositive(hn::Sub(at.load(scores), largest)));
    total = hn::Add(total, weight);
    at.store(weight, scores);
  });
  return hn::ReduceSum(df, total);
}

int64_t block_scratch(int64_t rows, int64_t head_width) {
  return (head_width + kBlockRows + 1) * round_up(rows, kPanelRows) +
         (rows + kBlockRows) * round_up(head_width, kPanelRows);
}

void attend_block(const BlockTask& task, float* scratch) {
  const int64_t rows = task.keys.count;
  const int64_t width = task.keys.width;
  std::fill_n(scratch, block_scratch(rows, width), 0.0F);
  const Rows keys{scratch, width, rows, round_up(rows, kPanelRows)};  // transposed
  const Rows values{keys.row(width), rows, width, round_up(width, kPanelRows)};
  const Rows scores{values.row(rows), kBlockRows, rows, keys.stride};
  const Rows mixed{scores.row(kBlockRows), kBlockRows, width, values.stride};
  float* regions = mixed.row(kBlockRows);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < width; ++column) keys.row(column)[row] = task.keys.row(row)[column];
    std::ranges::copy(task.values[row], values.row(row));
    if (task.regions) regions[row] = static_cast<float>(task.regions[row]);
  }
  for (int64_t first = 0; first < rows; first += kBlockRows) {
    const int64_t count = std::min<int64_t>(kBlockRows, rows - first);
    const float* left[kBlockRows];
    float totals[kBlockRows];
    for (int row = 0; row < kBlockRows; ++row) left[row] = task.queries.row(std::min(first + row, rows - 1));
    multiply_rows(left, keys, scores.data);
    for (int row = 0; row < count; ++row) totals[row] = weigh(task, first + row, regions, scores.row(row));
    for (int row = 0; row < kBlockRows; ++row) left[row] = scores.row(row);
    multiply_rows(left, values, mixed.data);
    for (int row = 0; row < count; ++row) {
      const VF32 factor = hn::Set(df, 1 / totals[row]);
      for_each_vector(width, [&](auto at) HWY_ATTR {
        at.store(hn::Mul(at.load(mixed.row(row)), factor), task.out.row(first + row));
      });
    }
  }
}

}  // namespace

void add_encoder_kernels(Kernels& kernels) {
  static const EncoderKernels table{convolve_columns, moments, rescale, block_scratch, attend_block};
  kernels.encoder = &table;
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

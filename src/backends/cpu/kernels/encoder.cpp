// Depthwise convolutions, statistics over time, and attention to a whole block.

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

void subtract(const float* a, const float* b, int64_t count, float* out) {
  for_each_vector(count, [&](auto at) HWY_ATTR { at.store(hn::Sub(at.load(a), at.load(b)), out); });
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

constexpr int kTile = kLastResort ? 2 : 6;
/// Queries that share each read of a panel of keys or values.
constexpr int64_t kGroupQueries = 48;
constexpr int64_t kChunkKeys = 256;

/// kTile rows of `a` times panel[a.width][kPanelRows], stored at `out` or added to it.
HWY_NOINLINE void multiply_rows(const Rows& a, const float* panel, bool adds, float* out, int64_t stride) {
  constexpr int kSums = kTile * kPanelVectors;
  const auto place = [&](int i) { return out + i / kPanelVectors * stride + i % kPanelVectors * kLanes; };
  VF32 sums[kSums];
  INFERREL_UNROLLED (int i = 0; i < kSums; ++i) sums[i] = adds ? hn::LoadU(df, place(i)) : hn::Zero(df);
#pragma GCC unroll 2
  for (int64_t k = 0; k < a.width; ++k, panel += kPanelRows) {
    INFERREL_UNROLLED (int i = 0; i < kSums; ++i) {
      const VF32 right = hn::LoadU(df, panel + i % kPanelVectors * kLanes);
      sums[i] = hn::MulAdd(hn::Set(df, a.row(i / kPanelVectors)[k]), right, sums[i]);
    }
  }
  INFERREL_UNROLLED (int i = 0; i < kSums; ++i) hn::StoreU(sums[i], df, place(i));
}

/// Where things lie in the scratch memory, counted in floats.
struct HeadLayout {
  static constexpr int64_t kScoreStride = kChunkKeys + kCacheLine / sizeof(float);

  HeadLayout(int64_t key_count, int64_t head_width)
      : keys(round_up(key_count, kPanelRows)), width(round_up(head_width, kPanelRows)) {}

  int64_t keys;
  int64_t width;
  int64_t key_panels = 0;               ///< [key / kPanelRows][column][key % kPanelRows]
  int64_t value_panels = keys * width;  ///< [column / kPanelRows][key][column % kPanelRows]
  int64_t queries = 2 * keys * width;
  int64_t mixed = queries + kGroupQueries * width;
  int64_t scores = mixed + kGroupQueries * width;
  int64_t totals = scores + kGroupQueries * kScoreStride;  ///< A vector for each query.
  int64_t largest = totals + kGroupQueries * kLanes;
  int64_t regions = largest + kGroupQueries;
  int64_t end = regions + keys;
};

/// One head's attention to all of its keys, with a running softmax over chunks of them.
class Head {
 public:
  Head(const BlockTask& task, float* scratch) : task_(task), at_(task.keys.count, task.keys.width), scratch_(scratch) {}

  void pack() const {
    const int64_t width = task_.keys.width;
    std::fill_n(key_panel(at_.keys - kPanelRows), kPanelRows * at_.width, 0.0F);
    for (int64_t key = 0; key < task_.keys.count; ++key) {
      fetch(task_.keys, key + kAhead);
      fetch(task_.values, key + kAhead);
      if (key < kGroupQueries) fetch(task_.queries, key);
      float* const lane = key_panel(key - key % kPanelRows) + key % kPanelRows;
      const float* const source = task_.keys.row(key);
#pragma GCC unroll 8
      for (int64_t column = 0; column < width; ++column) lane[column * kPanelRows] = source[column];
      for (int64_t column = 0; column < at_.width; column += kLanes) {
        hn::StoreU(hn::LoadN(df, task_.values.row(key) + column, std::max<int64_t>(width - column, 0)), df,
                   value_panel(column - column % kPanelRows, key) + column % kPanelRows);
      }
      if (task_.regions) scratch_[at_.regions + key] = static_cast<float>(task_.regions[key]);
    }
  }

  void attend_group(int64_t first, int64_t count) const {
    const int64_t width = task_.keys.width;
    for (int64_t row = 0; row < round_up(count, kTile); ++row) {
      const float* query = task_.queries.row(first + std::min(row, count - 1));
      for_each_vector(width, [&](auto at) HWY_ATTR {
        at.store(hn::Mul(at.load(query), hn::Set(df, task_.scale)), scratch_ + at_.queries + row * at_.width);
      });
    }
    for (int64_t key = 0; key < task_.keys.count; key += kChunkKeys)
      attend_chunk(first, count, key, std::min(kChunkKeys, task_.keys.count - key));
    for (int64_t row = 0; row < count; ++row) {
      const VF32 factor = hn::Div(hn::Set(df, 1.0F), hn::SumOfLanes(df, hn::LoadU(df, totals(row))));
      for_each_vector(
          width, [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(mixed(row)), factor), task_.out.row(first + row)); });
    }
  }

 private:
  static constexpr int64_t kAhead = 8;

  float* key_panel(int64_t key) const { return scratch_ + at_.key_panels + key * at_.width; }
  float* value_panel(int64_t column, int64_t key) const {
    return scratch_ + at_.value_panels + column * at_.keys + key * kPanelRows;
  }
  float* mixed(int64_t row) const { return scratch_ + at_.mixed + row * at_.width; }
  float* scores(int64_t row) const { return scratch_ + at_.scores + row * HeadLayout::kScoreStride; }
  float* totals(int64_t row) const { return scratch_ + at_.totals + row * kLanes; }

  /// A head's rows are too far apart for the processor's own prefetcher.
  static HWY_INLINE void fetch(const Rows& rows, int64_t row) {
    if (row < rows.count) prefetch(rows.row(row), 0, rows.width * sizeof(float));
  }

  void attend_chunk(int64_t first, int64_t count, int64_t first_key, int64_t keys) const {
    for (int64_t key = 0; key < keys; key += kPanelRows) {
      for (int64_t row = 0; row < count; row += kTile) {
        multiply_rows({scratch_ + at_.queries + row * at_.width, kTile, task_.keys.width, at_.width},
                      key_panel(first_key + key), false, scores(row) + key, HeadLayout::kScoreStride);
      }
    }
    // In separate loops, so that no row's long chain of latencies holds up the next.
    float largest[kGroupQueries];
    for (int64_t row = 0; row < count; ++row) largest[row] = settle(scores(row), first + row, first_key, keys);
    for (int64_t row = 0; row < count; ++row) {
      if (first_key + keys == task_.keys.count) {
        fetch(task_.out, first + row);
        fetch(task_.queries, first + row + kGroupQueries);
      }
      weigh(row, largest[row], first_key == 0, keys);
    }
    for (int64_t column = 0; column < at_.width; column += kPanelRows) {
      for (int64_t row = 0; row < count; row += kTile) {
        multiply_rows({scores(row), kTile, keys, HeadLayout::kScoreStride}, value_panel(column, first_key),
                      first_key > 0, mixed(row) + column, at_.width);
      }
    }
  }

  /// Adds a query's bias, and gives its largest score.
  HWY_INLINE float settle(float* values, int64_t query, int64_t first_key, int64_t keys) const {
    const float* bias = task_.bias.data ? task_.bias.row(query) + first_key : nullptr;
    const float* regions = task_.regions ? scratch_ + at_.regions : nullptr;
    VF32 largest = hn::Set(df, -INFINITY);
    for_each_vector(keys, [&](auto at) HWY_ATTR {
      VF32 score = at.load(values);
      if (bias) {
        score = hn::Add(score, at.load(bias));
        if (regions) {
          const auto apart = hn::Ne(at.load(regions + first_key), hn::Set(df, regions[query]));
          score = hn::Add(score, hn::IfThenElseZero(apart, hn::Set(df, op::BlockAttention::kApart)));
        }
        at.store(score, values);
      }
      largest = hn::Max(largest, at.count == kLanes ? score : hn::IfThenElse(hn::FirstN(df, at.count), score, largest));
    });
    return hn::ReduceMax(df, largest);
  }

  /// Overwrites a query's scores with its weights, and brings its earlier sums to their scale.
  HWY_INLINE void weigh(int64_t row, float largest, bool starts, int64_t keys) const {
    float& earlier = scratch_[at_.largest + row];
    VF32 total = starts ? hn::Zero(df) : hn::LoadU(df, totals(row));
    if (!starts && largest > earlier) {
      const VF32 factor = exp_nonpositive(hn::Set(df, earlier - largest));
      total = hn::Mul(total, factor);
      for (float *sums = mixed(row), *end = sums + at_.width; sums != end; sums += kLanes)
        hn::StoreU(hn::Mul(hn::LoadU(df, sums), factor), df, sums);
    }
    earlier = starts ? largest : std::max(largest, earlier);
    const VF32 top = hn::Set(df, earlier);
    float* const values = scores(row);
    for_each_vector(keys, [&](auto at) HWY_ATTR {
      const VF32 weight = at.within(exp_nonpositive(hn::Sub(at.load(values), top)));
      total = hn::Add(total, weight);
      at.store(weight, values);
    });
    hn::StoreU(total, df, totals(row));
  }

  const BlockTask task_;
  const HeadLayout at_;
  float* const scratch_;
};

int64_t block_scratch(int64_t keys, int64_t head_width) { return HeadLayout(keys, head_width).end; }

HWY_FLATTEN void attend_block(const BlockTask& task, float* scratch) {
  const Head head(task, scratch);
  head.pack();
  for (int64_t first = 0; first < task.queries.count; first += kGroupQueries)
    head.attend_group(first, std::min(kGroupQueries, task.queries.count - first));
}

}  // namespace

const TileFormat* word_format(TensorType type);  // in word_tiles.cpp

void add_encoder_kernels(Kernels& kernels) {
  static constexpr EncoderKernels table{
      convolve_columns, subtract, moments, rescale, {word_format, block_scratch, attend_block}};
  kernels.encoder = &table;
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

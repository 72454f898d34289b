// Recurrences, run token by token so that no chunking of a prompt changes their rounding.

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/recurrence.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

/// Columns of a state are independent. A strip of them stays in the first-level cache for all tokens.
constexpr int kStripVectors = 4;
constexpr int64_t kStrip = kStripVectors * kLanes;

/// A state is [strip][key column][kStrip].
int64_t recurrent_floats(int64_t key_width, int64_t value_width) { return key_width * round_up(value_width, kStrip); }

/// Where one token's work on a strip finds its numbers.
struct StripStep {
  float* strip;
  int64_t depth;
  const float* decay;
  int64_t decay_step;  ///< 0 if all rows share one.
};

/// sums = the sum of weight(k) times row k of the strip.
HWY_INLINE void read_strip(const StripStep& step, const auto& weight, VF32 (&sums)[kStripVectors]) {
  INFERREL_UNROLLED (int v = 0; v < kStripVectors; ++v) sums[v] = hn::Zero(df);
  for (int64_t k = 0; k < step.depth; ++k) {
    const VF32 factor = hn::Set(df, weight(k));
    INFERREL_UNROLLED (int v = 0; v < kStripVectors; ++v) {
      sums[v] = hn::MulAdd(hn::LoadU(df, step.strip + k * kStrip + v * kLanes), factor, sums[v]);
    }
  }
}

template <bool HasProbe>
HWY_INLINE void advance_strip(const RecurrenceTask& task, int64_t token, int64_t first) {
  const int64_t depth = task.keys.width;
  const StripStep step{task.state + first * depth, depth, task.decay.row(token), task.decay.width == 1 ? 0 : 1};
  const float* key = task.keys.row(token);
  const float* query = task.queries.row(token);
  const auto at = [&](int v) HWY_ATTR {
    const int64_t column = std::min(first + v * kLanes, task.values.width);
    return Lanes<false>{column, std::min(kLanes, task.values.width - column)};
  };

  VF32 values[kStripVectors];
  VF32 probed[kStripVectors];
  VF32 before[kStripVectors];
  VF32 after[kStripVectors];
  INFERREL_UNROLLED (int v = 0; v < kStripVectors; ++v) {
    values[v] = at(v).load(task.values.row(token));
    before[v] = after[v] = hn::Zero(df);
  }
  if (task.reads_first) read_strip(step, [&](int64_t k) { return query[k]; }, before);
  if constexpr (HasProbe) {
    read_strip(step, [&](int64_t k) { return task.probe.row(token)[k]; }, probed);
  } else if (task.beta.data) {
    read_strip(step, [&](int64_t k) { return key[k] * step.decay[k * step.decay_step]; }, probed);
    INFERREL_UNROLLED (int v = 0; v < kStripVectors; ++v) {
      values[v] = hn::Mul(hn::Sub(values[v], probed[v]), hn::Set(df, *task.beta.row(token)));
    }
  }
  const float* spread = HasProbe ? task.spread.row(token) : key;
  for (int64_t k = 0; k < depth; ++k) {
    const VF32 decay = hn::Set(df, step.decay[k * step.decay_step]);
    const VF32 key_k = hn::Set(df, key[k]);
    const VF32 query_k = hn::Set(df, query[k]);
    const VF32 spread_k = hn::Set(df, spread[k]);
    INFERREL_UNROLLED (int v = 0; v < kStripVectors; ++v) {
      float* cell = step.strip + k * kStrip + v * kLanes;
      VF32 updated = hn::MulAdd(values[v], key_k, hn::Mul(hn::LoadU(df, cell), decay));
      if constexpr (HasProbe) updated = hn::MulAdd(probed[v], spread_k, updated);
      hn::StoreU(updated, df, cell);
      after[v] = hn::MulAdd(updated, query_k, after[v]);
    }
  }
  INFERREL_UNROLLED (int v = 0; v < kStripVectors; ++v) {
    at(v).store(task.reads_first ? before[v] : after[v], task.out.row(token));
  }
}

void recur(const RecurrenceTask& task) {
  for (int64_t first = 0; first < task.values.width; first += kStrip) {
    for (int64_t token = 0; token < task.keys.count; ++token) {
      // Rows are too far apart for the processor's own prefetcher.
      if (const int64_t ahead = token + 2; ahead < task.keys.count) {
        for (const Rows* rows : {&task.values, &task.out})
          prefetch(rows->row(ahead) + first, 0, kStrip * sizeof(float));
        for (const Rows* rows : {&task.keys, &task.queries, &task.decay, &task.probe, &task.spread}) {
          if (rows->data) prefetch(rows->row(ahead), 0, rows->width * sizeof(float));
        }
      }
      task.probe.data ? advance_strip<true>(task, token, first) : advance_strip<false>(task, token, first);
    }
  }
}

void scan(const ScanTask& task) {
  for (int64_t token = 0; token < task.x.count; ++token) {
    for_each_vector(task.x.width, [&](auto at) HWY_ATTR {
      const VF32 step = at.load(task.step.row(token));
      const VF32 input = hn::Mul(step, at.load(task.x.row(token)));
      VF32 out = hn::Zero(df);
      for (int64_t n = 0; n < task.b.width; ++n) {
        const VF32 kept =
            hn::Mul(at.load(task.state.row(n)), exp_nonpositive(hn::Mul(step, at.load(task.rates.row(n)))));
        const VF32 state = hn::MulAdd(input, hn::Set(df, task.b.row(token)[n]), kept);
        at.store(state, task.state.row(n));
        out = hn::MulAdd(state, hn::Set(df, task.c.row(token)[n]), out);
      }
      at.store(out, task.out.row(token));
    });
  }
}

}  // namespace

void add_recurrent_kernels(Kernels& kernels) {
  kernels.recurrent_floats = recurrent_floats;
  kernels.recur = recur;
  kernels.scan = scan;
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

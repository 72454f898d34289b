// Recurrences, run token by token so that no chunking of a prompt changes their rounding.

#include <cmath>

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/recurrence.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

/// Columns of a state are independent. A strip of them stays in the first-level cache for all tokens.
constexpr int kStripVectors = 4;
constexpr int64_t kStrip = kStripVectors * kLanes;

/// A state is [strip][key column][kStrip].
int64_t recurrent_floats(int64_t key_width, int64_t value_width) { return key_width * round_up(value_width, kStrip); }

/// S = decay * S; S += k (beta * (v - k S)); out = q S.
HWY_FLATTEN void delta_rule(const DeltaRuleTask& task) {
  const int64_t depth = task.keys.width;
  for (int64_t first = 0; first < task.values.width; first += kStrip) {
    float* strip = task.state + first * depth;
    const auto at = [&](int v) HWY_ATTR {
      const int64_t column = std::min(first + v * kLanes, task.values.width);
      return Lanes<false>{column, std::min(kLanes, task.values.width - column)};
    };
    for (int64_t token = 0; token < task.keys.count; ++token) {
      const float* key = task.keys.row(token);
      const float* query = task.queries.row(token);
      const VF32 decay = hn::Set(df, std::exp(*task.log_decay.row(token)));
      VF32 change[kStripVectors];
      VF32 out[kStripVectors];
      unrolled<kStripVectors>([&](auto v) HWY_ATTR { change[v] = out[v] = hn::Zero(df); });
      for (int64_t k = 0; k < depth; ++k) {
        unrolled<kStripVectors>([&](auto v) HWY_ATTR {
          change[v] = hn::MulAdd(hn::LoadU(df, strip + k * kStrip + v * kLanes), hn::Set(df, key[k]), change[v]);
        });
      }
      unrolled<kStripVectors>([&](auto v) HWY_ATTR {
        const VF32 error = hn::NegMulAdd(change[v], decay, at(v).load(task.values.row(token)));
        change[v] = hn::Mul(error, hn::Set(df, *task.beta.row(token)));
      });
      for (int64_t k = 0; k < depth; ++k) {
        const VF32 key_k = hn::Set(df, key[k]);
        const VF32 query_k = hn::Set(df, query[k]);
        unrolled<kStripVectors>([&](auto v) HWY_ATTR {
          float* cell = strip + k * kStrip + v * kLanes;
          const VF32 updated = hn::MulAdd(change[v], key_k, hn::Mul(hn::LoadU(df, cell), decay));
          hn::StoreU(updated, df, cell);
          out[v] = hn::MulAdd(updated, query_k, out[v]);
        });
      }
      unrolled<kStripVectors>([&](auto v) HWY_ATTR { at(v).store(out[v], task.out.row(token)); });
    }
  }
}

}  // namespace

void add_recurrent_kernels(Kernels& kernels) {
  kernels.recurrent_floats = recurrent_floats;
  kernels.delta_rule = delta_rule;
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#pragma once

#include "backends/buffer.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/packed_matrix.h"
#include "base/thread_pool.h"

namespace inferrel::cpu {

/// What operations need only while they run.
struct Workspace {
  Buffer shared;
  Buffer per_thread;
  Buffer indices;
  Buffer tasks;
};

/// Where each sequence's rows start on an axis, and last where they all end.
using Starts = std::span<const int64_t>;

/// One node of a graph, bound to a batch.
struct Step {
  const Kernels& kernels;
  ThreadPool& pool;
  Workspace& workspace;
  Precision precision;
  std::span<const StateSpec> states;
  const Batch& batch;
  std::span<const PackedMatrix* const> matrices;
  std::span<const Rows> inputs;
  Starts input_starts;  ///< Of the first input.
  Rows out;
  Starts starts;

  /// Floats for each thread, on cache lines of their own.
  Rows thread_scratch(int64_t floats) const {
    const int64_t stride = round_up(floats, 16);
    return {workspace.per_thread.reserve<float>(pool.threads() * stride), pool.threads(), floats, stride};
  }

  /// Calls body(index, thread) for each of `count` items of about `floats` values, sharing them out if that pays.
  void for_each(int64_t count, int64_t floats, const auto& body) const {
    constexpr int64_t kFloatsWorthSharing = 8192;
    pool.run(count, {.smallest = ceil_div(kFloatsWorthSharing, floats)}, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t index = begin; index < end; ++index) body(index, thread);
    });
  }

  void for_each_row(const auto& body) const {
    for_each(out.count, out.width, [&](int64_t row, int /*thread*/) { body(row); });
  }
};

/// The sequence that a row belongs to.
int64_t sequence_of(Starts starts, int64_t row);

/// `count` rows from `first`, and `width` columns from `column`.
inline Rows block(const Rows& rows, int64_t first, int64_t count, int64_t column, int64_t width) {
  return {rows.row(first) + column, count, width, rows.stride};
}

inline Rows rows_of(const Rows& all, Starts starts, int64_t sequence) {
  return block(all, starts[sequence], starts[sequence + 1] - starts[sequence], 0, all.width);
}

/// Consecutive rows of one sequence.
struct Stretch {
  int64_t sequence;
  int64_t first;  ///< Within the sequence.
  int64_t count;
};

/// Cuts each sequence into stretches of `size` rows and a rest, which last until the workspace's tasks are next used.
std::span<const Stretch> cut_sequences(const Step& step, Starts starts, int64_t size);

HeadFormat head_format(const StateSpec& state, Precision precision);

// linear.cpp
void run(const op::Linear& linear, const Step& step);
// tile_product.cpp
void run_on_tiles(const op::Linear& linear, const Step& step);
// attention.cpp
HeadFormat head_format(const op::Attention& attention, const Step& step);
/// How many keys a sequence has, with those of this step.
int64_t key_count(const op::Attention& attention, const Step& step, int64_t sequence);
void run(const op::Attention& attention, const Step& step);
void run(const op::Remember& remember, const Step& step);
// picked_attention.cpp
void run(const op::PickKeys& pick, const Step& step);
void run(const op::PickedAttention& attention, const Step& step);
// routing.cpp
void run(const op::Route& route, const Step& step);
void run(const op::Spread& spread, const Step& step);
void run(const op::Mix& mix, const Step& step);
// row_operations.cpp
void run(const op::Input& input, const Step& step);
void run(const op::Embed& embed, const Step& step);
void run(const op::Concat& concat, const Step& step);
void run(const op::Arithmetic& arithmetic, const Step& step);
void run(const op::Activate& activate, const Step& step);
void run(const op::Norm& norm, const Step& step);
void run(const op::SliceHeads& slice, const Step& step);
void run(const op::Repeat& repeat, const Step& step);
void run(const op::SumHeads& sum, const Step& step);
void run(const op::Clamp& clamp, const Step& step);
void run(const op::Custom& custom, const Step& step);
void run(const op::RopeAngles& angles, const Step& step);
void run(const op::Rope& rope, const Step& step);
// sequence_operations.cpp
void run(const op::Positions& positions, const Step& step);
void run(const op::CausalConv& conv, const Step& step);
void run(const op::Recurrence& recurrence, const Step& step);
void run(const op::SelectiveScan& scan, const Step& step);
void run(const op::TextNumbers& numbers, const Step& step);
void run(const op::SelectOutputs& select, const Step& step);
// encoder_operations.cpp
void run(const op::DepthwiseConv& conv, const Step& step);
void run(const op::BlockAttention& attention, const Step& step);
void run(const op::Gather& gather, const Step& step);
/// Does nothing, and says so, unless it is plain attention that may round.
bool try_on_tiles(const op::Attention& attention, const Step& step);
// time_statistics.cpp
void run(const op::NormOverTime& norm, const Step& step);
void run(const op::ResponseNorm& norm, const Step& step);
void run(const op::Pool& pool, const Step& step);

}  // namespace inferrel::cpu

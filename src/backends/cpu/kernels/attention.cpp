// Attention with an online softmax. It reduces page by page, then span by span. Both are fixed to absolute positions,
// so a query's result does not depend on which queries share its task.

#include <cmath>
#include <limits>

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/kernels/functions-inl.h"
#include "backends/cpu/kernels/head_page-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPagePanels = kPageTokens / kPanelRows;
constexpr int kPageVectors = kPageTokens / kLanes;

/// Takes subnormal numbers for zero while it lives. Some models' heads hold many, and on x86 each costs a hundred
/// cycles.
class WithoutSubnormals {
#if HWY_ARCH_X86
 public:
  WithoutSubnormals() { _mm_setcsr(before_ | kFlushInputsAndResults); }
  ~WithoutSubnormals() { _mm_setcsr(before_); }

 private:
  static constexpr unsigned kFlushInputsAndResults = 0x8040;
  unsigned before_ = _mm_getcsr();
#endif
};

/// The softmax of one query so far.
struct Softmax {
  float sums[kLanes];
  float largest;

  float sum() const { return hn::ReduceSum(df, hn::LoadU(df, sums)); }
};

/// What some keys have given each query row. A row is one head of one token.
struct Partial {
  int64_t rows;
  int64_t panels;
  float* outputs;  ///< [column / kPanelRows][row][column % kPanelRows]
  Softmax* softmax;

  static int64_t floats(const HeadFormat& format, int64_t rows) {
    return rows * (round_up(format.value_width, kPanelRows) + sizeof(Softmax) / sizeof(float));
  }

  Partial(const AttentionTask& task, float* memory)
      : rows(task.queries.count * task.options->heads / task.options->kv_heads),
        panels(ceil_div(task.format.value_width, kPanelRows)),
        outputs(memory),
        softmax(reinterpret_cast<Softmax*>(outputs + rows * panels * kPanelRows)) {}

  float* output(int64_t panel, int64_t row) const { return outputs + (panel * rows + row) * kPanelRows; }
  void clear() const {
    std::fill_n(outputs, rows * panels * kPanelRows, 0.0F);
    std::fill_n(softmax, rows, Softmax{{}, std::numeric_limits<float>::lowest()});
  }
};

/// Scratch memory holds the queries, in the float tile's chunks, and then two partial results.
int64_t query_floats(const HeadFormat& format, int64_t rows) {
  return rows * ceil_div(format.key_width, kFloatChunk) * kFloatStride;
}

int64_t scratch_floats(const HeadFormat& format, int64_t rows) {
  return query_floats(format, rows) + 2 * round_up(Partial::floats(format, rows), 16);
}

struct Range {
  int64_t begin;
  int64_t end;
};

/// The keys that a query at `position` sees.
Range visible(const AttentionTask& task, int64_t position) {
  const op::Attention& options = *task.options;
  const int64_t reach = options.window ? options.window : std::numeric_limits<int32_t>::max();
  const Range chunk = options.chunk
                          ? Range{position / options.chunk * options.chunk, round_up(position + 1, options.chunk)}
                          : Range{0, task.key_count};
  return {std::max(chunk.begin, position - reach + 1),
          std::min({task.key_count, chunk.end, position + (options.causal ? 1 : reach)})};
}

/// The bias of a page's keys, the first of which is `distance` after the query.
void distance_bias(const op::Attention& options, int64_t head, int64_t distance, float* out) {
  const int64_t count = std::ssize(options.distance_bias) / options.heads;
  const float* table = options.distance_bias.data() + head * count;
  const int64_t first = distance + count / 2;
  const int64_t begin = std::clamp<int64_t>(-first, 0, kPageTokens);
  const int64_t end = std::clamp<int64_t>(count - first, 0, kPageTokens);
  std::fill(out, out + begin, table[0]);
  if (begin < end) std::copy(table + (first + begin), table + (first + end), out + begin);
  std::fill(out + end, out + kPageTokens, table[count - 1]);
}

/// The rarer terms of a page's scores. Its first key is `distance` after the query.
HWY_NOINLINE void adjust_scores(const op::Attention& options, int64_t head, int64_t distance,
                                VF32 (&scores)[kPageVectors]) {
  HWY_ALIGN float bias[kPageTokens] = {};
  if (!options.distance_bias.empty()) distance_bias(options, head, distance, bias);
  const VF32 cap = hn::Set(df, options.soft_cap);
  const VF32 slope = hn::Set(df, options.slopes.empty() ? 0 : options.slopes[head]);
  for (int v = 0; v < kPageVectors; ++v) {
    if (options.soft_cap != 0) scores[v] = hn::Mul(cap, hn::Tanh(df, hn::Div(scores[v], cap)));
    const VF32 away = hn::Abs(hn::Iota(df, static_cast<float>(distance + v * kLanes)));
    scores[v] = hn::Add(scores[v], hn::NegMulAdd(slope, away, hn::Load(df, bias + v * kLanes)));
  }
}

/// Turns one row's scores for a page into the weights of its values, and returns the factor for its earlier outputs.
/// Slots outside `seen` may hold anything.
template <bool Whole>
HWY_INLINE float weigh(const HeadPage& page, VF32 (&scores)[kPageVectors], Range seen, Softmax& softmax,
                       float* weights) {
  const auto if_seen = [&](int v, VF32 value, float otherwise) HWY_ATTR {
    if (Whole) return value;
    const VF32 slot = hn::Iota(df, v * kLanes);
    const auto mask = hn::And(hn::Ge(slot, hn::Set(df, static_cast<float>(seen.begin))),
                              hn::Lt(slot, hn::Set(df, static_cast<float>(seen.end))));
    return hn::IfThenElse(mask, value, hn::Set(df, otherwise));
  };
  VF32 largest = hn::Set(df, softmax.largest);
  INFERREL_UNROLLED (int v = 0; v < kPageVectors; ++v) {
    scores[v] = if_seen(v, scores[v], -std::numeric_limits<float>::infinity());
    largest = hn::Max(largest, scores[v]);
  }
  VF32 factor = hn::Set(df, 1.0F);
  // Most pages hold no new largest score, and as a branch that keeps a long chain of latencies out of the way.
  if (hn::AllTrue(df, hn::Le(largest, hn::Set(df, softmax.largest)))) {
    largest = hn::Set(df, softmax.largest);
  } else {
    largest = hn::MaxOfLanes(df, largest);
    factor = exp_nonpositive(hn::Sub(hn::Set(df, softmax.largest), largest));
  }
  VF32 sums = hn::Mul(hn::LoadU(df, softmax.sums), factor);
  INFERREL_UNROLLED (int v = 0; v < kPageVectors; ++v) {
    const VF32 share = Whole || v * kLanes < seen.end ? exp_nonpositive(hn::Sub(scores[v], largest)) : hn::Zero(df);
    sums = hn::Add(sums, share);
    hn::StoreU(if_seen(v, hn::Mul(share, hn::LoadU(df, page.value_scales + v * kLanes)), 0), df, weights + v * kLanes);
  }
  hn::StoreU(sums, df, softmax.sums);
  softmax.largest = hn::GetLane(largest);
  return hn::GetLane(factor);
}

/// Adds the page that starts at position `start` to a tile of rows.
void attend_to_page(const AttentionTask& task, const float* queries, const HeadPage& page, int64_t start, Range tile,
                    const Partial& partial) {
  const op::Attention& options = *task.options;
  const int64_t group = options.heads / options.kv_heads;
  const int64_t count = tile.end - tile.begin;
  const int64_t slots = std::min(kPageTokens, visible(task, task.position + (tile.end - 1) / group).end - start);
  if (slots <= 0 || visible(task, task.position + tile.begin / group).begin >= start + kPageTokens) return;

  HWY_ALIGN float products[kPagePanels][kFloatTile * kPanelRows];
  for (int64_t panel = 0; panel < kPagePanels; ++panel) {
    for (int64_t i = 0; i < count * kPanelVectors; ++i) hn::Store(hn::Zero(df), df, products[panel] + i * kLanes);
    for (int64_t column = 0; panel * kPanelRows < slots && column < options.key_width; column += kFloatChunk) {
      page.multiply_keys(panel, column, queries + (column / kFloatChunk * partial.rows + tile.begin) * kFloatStride,
                         count, products[panel]);
    }
  }

  HWY_ALIGN float weights[kFloatTile * kFloatStride];
  const bool is_adjusted = options.soft_cap != 0 || !options.distance_bias.empty() || !options.slopes.empty();
  // Stepped, since a division for each row would cost as much as a fifth of its softmax.
  int64_t position = task.position + tile.begin / group;
  int64_t member = tile.begin % group;
  Range seen = visible(task, position);
  for (int64_t i = 0; i < count; ++i, ++member) {
    if (member == group) {
      member = 0;
      seen = visible(task, ++position);
    }
    const int64_t row = tile.begin + i;
    VF32 scores[kPageVectors];
    INFERREL_UNROLLED (int v = 0; v < kPageVectors; ++v) {
      const VF32 product = hn::Load(df, &products[v / kPanelVectors][i * kPanelRows + v % kPanelVectors * kLanes]);
      scores[v] = hn::Mul(hn::Mul(product, hn::Set(df, options.scale)), hn::LoadU(df, page.key_scales + v * kLanes));
    }
    if (is_adjusted) {
      // Through a copy, so that the usual scores can stay in registers.
      VF32 adjusted[kPageVectors];
      INFERREL_UNROLLED (int v = 0; v < kPageVectors; ++v) adjusted[v] = scores[v];
      adjust_scores(options, task.kv_head * group + member, start - position, adjusted);
      INFERREL_UNROLLED (int v = 0; v < kPageVectors; ++v) scores[v] = adjusted[v];
    }
    const Range here{seen.begin - start, seen.end - start};
    float* const shares = weights + i * kFloatStride;
    const float factor = here.begin <= 0 && here.end >= kPageTokens
                             ? weigh<true>(page, scores, here, partial.softmax[row], shares)
                             : weigh<false>(page, scores, here, partial.softmax[row], shares);
    for (int64_t panel = 0; factor != 1 && panel < partial.panels; ++panel) {
      float* output = partial.output(panel, row);
      for_each_vector(kPanelRows,
                      [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(output), hn::Set(df, factor)), output); });
    }
  }

  if (task.format.words) round_weights(weights, count);
  for (int64_t panel = 0; panel < partial.panels; ++panel) {
    page.multiply_values(panel, weights, slots, count, partial.output(panel, tile.begin));
  }
}

/// The keys that any of the task's queries sees.
Range visible(const AttentionTask& task) {
  return {visible(task, task.position).begin, visible(task, task.position + task.queries.count - 1).end};
}

void prepare_queries(const AttentionTask& task, float* queries) {
  const op::Attention& options = *task.options;
  const int64_t group = options.heads / options.kv_heads;
  const int64_t rows = task.queries.count * group;
  for (int64_t row = 0; row < rows; ++row) {
    prepare_floats(task.queries.row(row / group) + (task.kv_head * group + row % group) * options.key_width,
                   options.key_width, reinterpret_cast<std::byte*>(queries + row * kFloatStride),
                   rows * kFloatInput.chunk_bytes);
    for (int64_t column = 0; task.format.words && column < options.key_width; column += kFloatChunk) {
      float* const chunk = queries + (column / kFloatChunk * rows + row) * kFloatStride;
      const int64_t count = std::min(kFloatChunk, options.key_width - column);
      chunk[kFloatChunk] = word_scale(chunk, count);
      round_input(chunk, count);
    }
  }
}

void sum_span(const AttentionTask& task, const float* queries, int64_t span, const Partial& partial) {
  partial.clear();
  const int64_t offset = task.kv_head * head_bytes(task.format);
  const Range keys = visible(task);
  const int64_t end = std::min(keys.end, (span + 1) * kSpanTokens);
  for (int64_t index = std::max(keys.begin, span * kSpanTokens) / kPageTokens; index * kPageTokens < end; ++index) {
    if ((index + 1) * kPageTokens < keys.end) prefetch(task.pages[index + 1], offset, kPrefetchBytes);
    const HeadPage page(task.format, task.pages[index] + offset);
    for (int64_t first = 0; first < partial.rows; first += kFloatTile) {
      attend_to_page(task, queries, page, index * kPageTokens, {first, std::min(partial.rows, first + kFloatTile)},
                     partial);
    }
  }
}

/// A span that a row does not see leaves no trace in it, since which spans a task has depends on its other rows.
void join(const Partial& total, const Partial& next) {
  for (int64_t row = 0; row < total.rows; ++row) {
    Softmax& old = total.softmax[row];
    const Softmax& added = next.softmax[row];
    if (added.sum() == 0) continue;
    const bool is_first = old.sum() == 0;
    const float largest = std::max(old.largest, added.largest);
    const VF32 old_factor = exp_nonpositive(hn::Set(df, old.largest - largest));
    const VF32 added_factor = exp_nonpositive(hn::Set(df, added.largest - largest));
    const auto mix = [&](float* into, const float* from, int64_t count) HWY_ATTR {
      for_each_vector(count, [&](auto at) HWY_ATTR {
        const VF32 more = at.load(from);
        at.store(is_first ? more : hn::MulAdd(more, added_factor, hn::Mul(at.load(into), old_factor)), into);
      });
    };
    mix(old.sums, added.sums, kLanes);
    for (int64_t panel = 0; panel < total.panels; ++panel)
      mix(total.output(panel, row), next.output(panel, row), kPanelRows);
    old.largest = largest;
  }
}

void write_outputs(const AttentionTask& task, const Partial& total) {
  const op::Attention& options = *task.options;
  const int64_t group = options.heads / options.kv_heads;
  for (int64_t row = 0; row < total.rows; ++row) {
    const int64_t head = task.kv_head * group + row % group;
    const Softmax& softmax = total.softmax[row];
    const float sink = options.sinks.empty() ? 0 : std::exp(options.sinks[head] - softmax.largest);
    const VF32 factor = hn::Set(df, 1 / (softmax.sum() + sink));
    float* out = task.out.row(row / group) + head * options.value_width;
    for_each_vector(options.value_width, [&](auto at) HWY_ATTR {
      at.store(hn::Mul(hn::LoadU(df, total.output(at.first / kPanelRows, row) + at.first % kPanelRows), factor), out);
    });
  }
}

void attend(const AttentionTask& task, float* scratch) {
  [[maybe_unused]] const WithoutSubnormals guard;
  const int64_t rows = Partial(task, scratch).rows;
  const Partial total(task, scratch + query_floats(task.format, rows));
  const Partial next(task, total.outputs + round_up(Partial::floats(task.format, rows), 16));
  prepare_queries(task, scratch);
  const Range keys = visible(task);
  sum_span(task, scratch, keys.begin / kSpanTokens, total);
  for (int64_t span = keys.begin / kSpanTokens + 1; span * kSpanTokens < keys.end; ++span) {
    sum_span(task, scratch, span, next);
    join(total, next);
  }
  write_outputs(task, total);
}

void attend_to_span(const AttentionTask& task, int64_t span, float* scratch, float* partial) {
  [[maybe_unused]] const WithoutSubnormals guard;
  prepare_queries(task, scratch);
  sum_span(task, scratch, span, Partial(task, partial));
}

void join_spans(const AttentionTask& task, const Rows& partials) {
  [[maybe_unused]] const WithoutSubnormals guard;
  const Partial total(task, partials.row(0));
  for (int64_t span = 1; span < partials.count; ++span) join(total, Partial(task, partials.row(span)));
  write_outputs(task, total);
}

void store_key_value(const HeadFormat& format, const float* key, const float* value, int64_t slot, std::byte* head) {
  HeadPage(format, head).store(key, value, slot);
}

}  // namespace

void add_attention_kernels(Kernels& kernels) {
  kernels.head_bytes = head_bytes;
  kernels.store_key_value = store_key_value;
  kernels.attention_scratch = scratch_floats;
  kernels.attend = attend;
  kernels.partial_floats = Partial::floats;
  kernels.attend_to_span = attend_to_span;
  kernels.join_spans = join_spans;
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

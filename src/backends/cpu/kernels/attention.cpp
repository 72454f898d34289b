// Attention with an online softmax. It reduces page by page, and pages are fixed to absolute positions, so a query's
// result does not depend on which queries share its task.

#include <cmath>
#include <limits>

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "backends/cpu/kernels/float_tile-inl.h"
#include "backends/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPagePanels = kPageTokens / kPanelRows;
constexpr int kPageVectors = kPageTokens / kLanes;

/// One head's part of a page. Keys and values are laid out as weight panels, so both products use the float tile.
template <class Stored>
struct HeadPage {
  float* key_scales;
  float* value_scales;
  Stored* keys;    ///< [position / kPanelRows][column][position % kPanelRows]
  Stored* values;  ///< [column / kPanelRows][position][column % kPanelRows]

  HeadPage(const HeadFormat& format, std::byte* start)
      : key_scales(reinterpret_cast<float*>(start)),
        value_scales(key_scales + kPageTokens),
        keys(reinterpret_cast<Stored*>(value_scales + kPageTokens)),
        values(keys + kPageTokens * format.key_width) {}
};

int64_t head_bytes(const HeadFormat& format) {
  const int64_t columns = format.key_width + round_up(format.value_width, kPanelRows);
  return kPageTokens * (2 * sizeof(float) + columns * (format.half ? sizeof(hwy::float16_t) : sizeof(float)));
}

/// Hands put(first column, values) a row in its stored type, a vector at a time, and returns its scale.
template <class Stored>
HWY_INLINE float narrow(const float* row, int64_t width, const auto& put) {
  constexpr bool kHalf = !std::is_same_v<Stored, float>;
  const float largest = kHalf ? largest_magnitude(row, width) : 0;
  // A power of two, so that scaling rounds nothing, and 1 unless F16 would overflow.
  const float scale = largest <= 0x1p15F ? 1 : std::exp2(std::ceil(std::log2(largest)) - 15);
  for_each_vector(width, [&](auto at) HWY_ATTR {
    constexpr hn::Rebind<Stored, decltype(df)> kStored;
    HWY_ALIGN Stored stored[kLanes];
    if constexpr (kHalf) {
      hn::Store(hn::DemoteTo(kStored, hn::Mul(at.load(row), hn::Set(df, 1 / scale))), kStored, stored);
    } else {
      hn::Store(at.load(row), kStored, stored);
    }
    put(at.first, std::span<const Stored>(stored, at.count));
  });
  return scale;
}

template <class Stored>
void store_as(const HeadFormat& format, const float* key, const float* value, int64_t slot, std::byte* head) {
  const HeadPage<Stored> page(format, head);
  Stored* keys = page.keys + slot / kPanelRows * kPanelRows * format.key_width + slot % kPanelRows;
  page.key_scales[slot] = narrow<Stored>(key, format.key_width, [&](int64_t column, std::span<const Stored> stored) {
    for (const Stored element : stored) keys[column++ * kPanelRows] = element;
  });
  page.value_scales[slot] =
      narrow<Stored>(value, format.value_width, [&](int64_t column, std::span<const Stored> stored) {
        std::ranges::copy(stored,
                          page.values + (column / kPanelRows * kPageTokens + slot) * kPanelRows + column % kPanelRows);
      });
}

/// The softmax of one query so far.
struct Softmax {
  float sums[kLanes];
  float largest;
};

/// What a task keeps for each query row: a row is one head of one token.
struct Scratch {
  float* queries;  ///< In the float tile's chunks.
  float* outputs;  ///< [column / kPanelRows][row][column % kPanelRows]
  Softmax* softmax;

  static int64_t query_floats(const HeadFormat& format) {
    return ceil_div(format.key_width, kFloatChunk) * kFloatStride;
  }
  static int64_t floats(const HeadFormat& format, int64_t rows) {
    return rows * (query_floats(format) + round_up(format.value_width, kPanelRows) + sizeof(Softmax) / sizeof(float));
  }

  Scratch(const HeadFormat& format, int64_t rows, float* memory)
      : queries(memory),
        outputs(queries + rows * query_floats(format)),
        softmax(reinterpret_cast<Softmax*>(outputs + rows * round_up(format.value_width, kPanelRows))) {}
};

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
template <class Stored>
HWY_INLINE float weigh(const HeadPage<Stored>& page, VF32 (&scores)[kPageVectors], Range seen, Softmax& softmax,
                       float* weights) {
  const bool whole = seen.begin <= 0 && seen.end >= kPageTokens;
  const auto if_seen = [&](int v, VF32 value, float otherwise) HWY_ATTR {
    if (whole) return value;
    const VF32 slot = hn::Iota(df, v * kLanes);
    const auto mask = hn::And(hn::Ge(slot, hn::Set(df, static_cast<float>(seen.begin))),
                              hn::Lt(slot, hn::Set(df, static_cast<float>(seen.end))));
    return hn::IfThenElse(mask, value, hn::Set(df, otherwise));
  };
  VF32 largest = hn::Set(df, softmax.largest);
  for (int v = 0; v < kPageVectors; ++v) {
    scores[v] = if_seen(v, scores[v], -std::numeric_limits<float>::infinity());
    largest = hn::Max(largest, scores[v]);
  }
  largest = hn::MaxOfLanes(df, largest);
  const VF32 factor = exp_nonpositive(hn::Sub(hn::Set(df, softmax.largest), largest));
  VF32 sums = hn::Mul(hn::LoadU(df, softmax.sums), factor);
  for (int v = 0; v < kPageVectors; ++v) {
    const VF32 share = exp_nonpositive(hn::Sub(scores[v], largest));
    sums = hn::Add(sums, share);
    hn::StoreU(if_seen(v, hn::Mul(share, hn::LoadU(df, page.value_scales + v * kLanes)), 0), df, weights + v * kLanes);
  }
  hn::StoreU(sums, df, softmax.sums);
  softmax.largest = hn::GetLane(largest);
  return hn::GetLane(factor);
}

/// Adds the page that starts at position `start` to a tile of rows.
template <class Stored>
void attend_to_page(const AttentionTask& task, const Scratch& scratch, const HeadPage<Stored>& page, int64_t start,
                    Range tile) {
  const op::Attention& options = *task.options;
  const int64_t group = options.heads / options.kv_heads;
  const int64_t rows = task.queries.count * group;
  const int64_t count = tile.end - tile.begin;
  const int64_t slots = std::min(kPageTokens, visible(task, task.position + (tile.end - 1) / group).end - start);
  if (slots <= 0 || visible(task, task.position + tile.begin / group).begin >= start + kPageTokens) return;

  HWY_ALIGN float products[kPagePanels][kFloatTile * kPanelRows] = {};
  for (int64_t panel = 0; panel * kPanelRows < slots; ++panel) {
    for (int64_t column = 0; column < options.key_width; column += kFloatChunk) {
      multiply_float_rows(page.keys + (panel * options.key_width + column) * kPanelRows,
                          scratch.queries + (column / kFloatChunk * rows + tile.begin) * kFloatStride,
                          std::min(kFloatChunk, options.key_width - column), count, products[panel]);
    }
  }

  HWY_ALIGN float weights[kFloatTile * kFloatStride];
  const int64_t value_panels = ceil_div(options.value_width, kPanelRows);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = tile.begin + i;
    const int64_t position = task.position + row / group;
    VF32 scores[kPageVectors];
    for (int v = 0; v < kPageVectors; ++v) {
      const VF32 product = hn::Load(df, &products[v / kPanelVectors][i * kPanelRows + v % kPanelVectors * kLanes]);
      scores[v] = hn::Mul(hn::Mul(product, hn::Set(df, options.scale)), hn::LoadU(df, page.key_scales + v * kLanes));
    }
    if (options.soft_cap != 0 || !options.distance_bias.empty() || !options.slopes.empty()) {
      adjust_scores(options, task.kv_head * group + row % group, start - position, scores);
    }
    const Range seen = visible(task, position);
    const float factor =
        weigh(page, scores, {seen.begin - start, seen.end - start}, scratch.softmax[row], weights + i * kFloatStride);
    for (int64_t panel = 0; factor != 1 && panel < value_panels; ++panel) {
      float* output = scratch.outputs + (panel * rows + row) * kPanelRows;
      for_each_vector(kPanelRows,
                      [&](auto at) HWY_ATTR { at.store(hn::Mul(at.load(output), hn::Set(df, factor)), output); });
    }
  }

  for (int64_t panel = 0; panel < value_panels; ++panel) {
    multiply_float_rows(page.values + panel * kPageTokens * kPanelRows, weights, slots, count,
                        scratch.outputs + (panel * rows + tile.begin) * kPanelRows);
  }
}

template <class Stored>
void attend_as(const AttentionTask& task, float* memory) {
  const op::Attention& options = *task.options;
  const int64_t group = options.heads / options.kv_heads;
  const int64_t rows = task.queries.count * group;
  const auto head_of = [&](int64_t row) { return task.kv_head * group + row % group; };

  const Scratch scratch(task.format, rows, memory);
  std::fill_n(scratch.outputs, rows * round_up(options.value_width, kPanelRows), 0.0F);
  for (int64_t row = 0; row < rows; ++row) {
    prepare_floats(task.queries.row(row / group) + head_of(row) * options.key_width, options.key_width,
                   reinterpret_cast<std::byte*>(scratch.queries + row * kFloatStride), rows * kFloatInput.chunk_bytes);
    scratch.softmax[row] = options.sinks.empty() ? Softmax{{}, std::numeric_limits<float>::lowest()}
                                                 : Softmax{{1}, options.sinks[head_of(row)]};
  }

  const int64_t offset = task.kv_head * head_bytes(task.format);
  const int64_t end = visible(task, task.position + task.queries.count - 1).end;
  for (int64_t index = visible(task, task.position).begin / kPageTokens; index * kPageTokens < end; ++index) {
    if ((index + 1) * kPageTokens < end) prefetch(task.pages[index + 1], offset, kPrefetchBytes);
    const HeadPage<Stored> page(task.format, task.pages[index] + offset);
    for (int64_t first = 0; first < rows; first += kFloatTile) {
      attend_to_page(task, scratch, page, index * kPageTokens, {first, std::min(rows, first + kFloatTile)});
    }
  }

  for (int64_t row = 0; row < rows; ++row) {
    const VF32 factor = hn::Set(df, 1 / hn::ReduceSum(df, hn::LoadU(df, scratch.softmax[row].sums)));
    float* out = task.out.row(row / group) + head_of(row) * options.value_width;
    for_each_vector(options.value_width, [&](auto at) HWY_ATTR {
      const float* output = scratch.outputs + (at.first / kPanelRows * rows + row) * kPanelRows + at.first % kPanelRows;
      at.store(hn::Mul(hn::LoadU(df, output), factor), out);
    });
  }
}

void store_key_value(const HeadFormat& format, const float* key, const float* value, int64_t slot, std::byte* head) {
  (format.half ? store_as<hwy::float16_t> : store_as<float>)(format, key, value, slot, head);
}

void attend(const AttentionTask& task, float* scratch) {
  (task.format.half ? attend_as<hwy::float16_t> : attend_as<float>)(task, scratch);
}

}  // namespace

void add_attention_kernels(Kernels& kernels) {
  kernels.head_bytes = head_bytes;
  kernels.store_key_value = store_key_value;
  kernels.attention_scratch = Scratch::floats;
  kernels.attend = attend;
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// Attention to a few keys that are picked for each query. They are copied to pages of their own, which costs little
// beside the products of many heads with them, and the usual kernel attends to those.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/cpu/step.h"

namespace inferrel::cpu {
namespace {

/// Tokens whose scores, or copies, are in working memory at once.
constexpr int64_t kRoundTokens = 8;
/// The most heads in one task, so that a single token has work for many threads.
constexpr int64_t kTaskHeads = 16;

struct Place {
  std::byte* const* pages;
  int64_t position;
};

Place place_of(const Step& step, int state, int64_t row) {
  const int64_t sequence = sequence_of(step.starts, row);
  const Segment& segment = step.batch.segments[sequence];
  return {segment.state[state].data(), segment.position + row - step.starts[sequence]};
}

/// Adds the batch's keys and values to a state of one head.
HeadFormat append(const Step& step, int state, const Rows& keys, const Rows& values) {
  const HeadFormat format = head_format(step.states[state], step.precision);
  step.for_each(keys.count, 4 * format.key_width, [&](int64_t row, int /*thread*/) {
    const auto [pages, position] = place_of(step, state, row);
    step.kernels.store_key_value(format, keys.row(row), values.row(row), position % kPageTokens,
                                 pages[position / kPageTokens]);
  });
  return format;
}

/// The positions of the best scores, in rising order. `spare` has room for a copy of them.
void pick_best(std::span<float> scores, float* spare, std::span<float> out) {
  // A NaN must be picked, so that it shows in the result.
  std::ranges::replace_if(
      scores, [](float score) { return std::isnan(score); }, std::numeric_limits<float>::infinity());
  float* const last = spare + out.size() - 1;
  std::nth_element(spare, last, std::ranges::copy(scores, spare).out, std::greater());
  int64_t ties = std::count(spare, last + 1, *last);
  for (size_t position = 0, picked = 0; picked < out.size(); ++position) {
    if (scores[position] > *last || (scores[position] == *last && ties-- > 0))
      out[picked++] = static_cast<float>(position);
  }
}

}  // namespace

void run(const op::PickKeys& pick, const Step& step) {
  const HeadFormat format = append(step, pick.state, step.inputs[1], step.inputs[1]);
  const Rows& weights = step.inputs[2];
  const auto keys_of = [&](int64_t row) { return place_of(step, pick.state, row).position + 1; };
  for (int64_t first = 0; first < step.out.count; first += kRoundTokens) {
    const int64_t tokens = std::min(kRoundTokens, step.out.count - first);
    int64_t pages = 0;
    for (int64_t row = first; row < first + tokens; ++row) {
      if (keys_of(row) > step.out.width) pages = std::max(pages, ceil_div(keys_of(row), kPageTokens));
    }
    // In steps, so that a growing text seldom allocates.
    const int64_t stride = round_up(pages, 64) * kPageTokens;
    const Rows scores{step.workspace.shared.reserve<float>(2 * tokens * stride), 2 * tokens, stride, stride};
    // A page's tokens are neighbours, and so share the read of it.
    step.for_each(pages * tokens, kPageTokens * step.inputs[0].width, [&](int64_t index, int /*thread*/) {
      const int64_t row = first + index % tokens;
      const int64_t page = index / tokens;
      if (page * kPageTokens >= keys_of(row)) return;
      const Rows query{step.inputs[0].row(row), weights.width, format.key_width, format.key_width};
      step.kernels.score_keys(format, place_of(step, pick.state, row).pages[page], query, weights.row(row),
                              scores.row(row - first) + page * kPageTokens);
    });
    step.for_each(tokens, step.out.width + pages * kPageTokens, [&](int64_t token, int /*thread*/) {
      const int64_t keys = keys_of(first + token);
      const std::span<float> out = step.out[first + token];
      if (keys > step.out.width) return pick_best(scores[token].first(keys), scores.row(tokens + token), out);
      std::iota(out.begin(), out.begin() + keys, 0.0F);
      std::fill(out.begin() + keys, out.end(), -1.0F);
    });
  }
}

void run(const op::PickedAttention& attention, const Step& step) {
  const HeadFormat format = append(step, attention.state, step.inputs[1], step.inputs[2]);
  const Rows& picks = step.inputs[3];
  const int64_t heads = step.out.width / format.value_width;
  const op::Attention options{std::gcd(heads, kTaskHeads), 1, format.key_width, format.value_width, attention.scale};
  const int64_t parts = heads / options.heads;
  const Rows scratch = step.thread_scratch(step.kernels.attention_scratch(format, options.heads));
  const int64_t pages = ceil_div(picks.width, kPageTokens);
  const int64_t page_bytes = step.kernels.head_bytes(format);
  const auto sees_all = [&](int64_t row) { return place_of(step, attention.state, row).position < picks.width; };

  for (int64_t first = 0; first < step.out.count; first += kRoundTokens) {
    const int64_t tokens = std::min(kRoundTokens, step.out.count - first);
    bool needs_copies = false;
    for (int64_t row = first; row < first + tokens; ++row) needs_copies |= !sees_all(row);
    const int64_t count = needs_copies ? tokens * pages : 0;
    auto* const memory = step.workspace.shared.reserve<std::byte>(count * page_bytes);
    auto** const copies = step.workspace.indices.reserve<std::byte*>(count);
    step.for_each(count, page_bytes, [&](int64_t index, int /*thread*/) {
      const int64_t row = first + index / pages;
      if (sees_all(row)) return;
      std::byte* const* own = place_of(step, attention.state, row).pages;
      copies[index] = memory + index * page_bytes;
      const int64_t start = index % pages * kPageTokens;
      for (int64_t slot = 0; slot < std::min(kPageTokens, picks.width - start); ++slot) {
        const auto position = static_cast<int64_t>(picks.row(row)[start + slot]);
        step.kernels.copy_key_value(format, own[position / kPageTokens], position % kPageTokens, copies[index], slot);
      }
    });
    step.pool.run(tokens * parts, {.largest = 1}, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t row = first + index / parts;
        const Place seen = sees_all(row) ? place_of(step, attention.state, row)
                                         : Place{copies + index / parts * pages, picks.width - 1};
        const auto part = [&](const Rows& all) {
          return block(all, row, 1, index % parts * all.width / parts, all.width / parts);
        };
        step.kernels.attend({.options = &options,
                             .format = format,
                             .pages = seen.pages,
                             .kv_head = 0,
                             .key_count = seen.position + 1,
                             .position = seen.position,
                             .queries = part(step.inputs[0]),
                             .out = part(step.out)},
                            scratch.row(thread));
      }
    });
  }
}

}  // namespace inferrel::cpu

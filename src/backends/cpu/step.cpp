#include "backends/cpu/step.h"

#include <algorithm>

namespace inferrel::cpu {

int64_t sequence_of(Starts starts, int64_t row) { return std::ranges::upper_bound(starts, row) - starts.begin() - 1; }

std::span<const Stretch> cut_sequences(const Step& step, Starts starts, int64_t size) {
  auto* const stretches = step.workspace.tasks.reserve<Stretch>(starts.back() / size + std::ssize(starts));
  size_t count = 0;
  for (int64_t sequence = 0; sequence + 1 < std::ssize(starts); ++sequence) {
    const int64_t rows = starts[sequence + 1] - starts[sequence];
    for (int64_t first = 0; first < rows; first += size)
      stretches[count++] = {sequence, first, std::min(size, rows - first)};
  }
  return {stretches, count};
}

HeadFormat head_format(const StateSpec& state, Precision precision) {
  return {state.key_width, state.value_width, precision != Precision::f32, state.key_type == CacheType::q8_0,
          state.value_type == CacheType::q8_0};
}

}  // namespace inferrel::cpu

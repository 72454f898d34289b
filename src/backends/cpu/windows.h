#pragma once

#include <algorithm>

#include "backends/cpu/step.h"

namespace inferrel::cpu {

/// Calls body(tap, source) for each of the rows that a convolution lays end to end to make its result's row `row`.
/// `source` is a row of the first input, or kNone for padding.
void for_each_tap(const Window& window, const Step& step, int64_t row, const auto& body) {
  const int64_t sequence = sequence_of(step.starts, row);
  const int64_t place = row - step.starts[sequence];
  const int64_t begin = step.input_starts[sequence];
  const int64_t rows = step.input_starts[sequence + 1] - begin;
  const auto along = [&](int64_t at, int64_t tap, int64_t length) {
    const int64_t source = at * window.stride - window.pad_before + tap;
    return source >= 0 && source < length ? source : kNone;
  };
  if (window.across == 0) {
    for (int64_t tap = 0; tap < window.size; ++tap) {
      const int64_t source = along(place, tap, rows);
      body(tap, source == kNone ? kNone : begin + source);
    }
    return;
  }
  const int64_t places = window.places(window.across);
  const int64_t lines = rows / window.across;
  for (int64_t down = 0; down < window.size; ++down) {
    const int64_t line = along(place / places, down, lines);
    for (int64_t right = 0; right < window.size; ++right) {
      const int64_t column = along(place % places, right, window.across);
      body(down * window.size + right,
           line == kNone || column == kNone ? kNone : begin + line * window.across + column);
    }
  }
}

/// Lays those rows of `x`, which is some columns of the first input, end to end.
inline void copy_window(const Window& window, const Step& step, const Rows& x, int64_t row, float* out) {
  for_each_tap(window, step, row, [&](int64_t /*tap*/, int64_t source) {
    out = source == kNone ? std::fill_n(out, x.width, 0.0F) : std::copy_n(x.row(source), x.width, out);
  });
}

}  // namespace inferrel::cpu

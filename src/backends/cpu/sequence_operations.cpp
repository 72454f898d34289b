// Operations that run along each sequence's rows.

#include <algorithm>

#include "backends/cpu/step.h"

namespace inferrel::cpu {
namespace {

/// Columns of a scan that one thread takes.
constexpr int64_t kStrip = 64;

/// One head's matrix in a sequence's recurrent state, cleared if the sequence starts here.
float* recurrent_head(const Step& step, int state, int64_t sequence, int64_t head) {
  const Segment& segment = step.batch.segments[sequence];
  const int64_t floats = step.kernels.recurrent_floats(step.states[state].key_width, step.states[state].value_width);
  float* matrix = reinterpret_cast<float*>(segment.state[state][0]) + head * floats;
  if (segment.position == 0) std::fill_n(matrix, floats, 0.0F);
  return matrix;
}

}  // namespace

void run(const op::Positions& /*positions*/, const Step& step) {
  step.for_each_row([&](int64_t row) {
    const int64_t sequence = sequence_of(step.starts, row);
    *step.out.row(row) = static_cast<float>(step.batch.segments[sequence].position + row - step.starts[sequence]);
  });
}

void run(const op::TextNumbers& /*numbers*/, const Step& step) {
  step.for_each_row([&](int64_t row) {
    const int64_t sequence = sequence_of(step.starts, row);
    const int64_t second = step.batch.segments[sequence].second_text;
    *step.out.row(row) = second > 0 && row - step.starts[sequence] >= second ? 1 : 0;
  });
}

void run(const op::CausalConv& conv, const Step& step) {
  const int64_t width = step.out.width;
  const int64_t earlier = step.states[conv.state].key_width;
  for (int64_t sequence = 0; sequence < std::ssize(step.batch.segments); ++sequence) {
    const Rows x = rows_of(step.inputs[0], step.starts, sequence);
    float* kept = recurrent_head(step, conv.state, sequence, 0);
    const auto input = [&](int64_t row) { return row < 0 ? kept + (earlier + row) * width : x.row(row); };
    const Rows out = rows_of(step.out, step.starts, sequence);
    step.for_each(out.count, std::ssize(conv.taps), [&](int64_t row, int /*thread*/) {
      std::ranges::fill(out[row], 0.0F);
      for (int64_t tap = 0; tap <= earlier; ++tap)
        step.kernels.add_product(input(row - earlier + tap), &conv.taps[tap * width], width, out.row(row));
    });
    for (int64_t row = 0; row < earlier; ++row) std::copy_n(input(x.count - earlier + row), width, kept + row * width);
  }
}

void run(const op::Recurrence& recurrence, const Step& step) {
  const StateSpec& state = step.states[recurrence.state];
  const int64_t heads = recurrence.value_heads;
  step.for_each(std::ssize(step.batch.segments) * heads, state.key_width * state.value_width,
                [&](int64_t index, int /*thread*/) {
                  const int64_t sequence = index / heads;
                  const int64_t head = index % heads;
                  const auto part = [&](const Rows& all, int64_t parts) {
                    if (!all.data) return Rows{};
                    const Rows rows = rows_of(all, step.starts, sequence);
                    return block(rows, 0, rows.count, head % parts * all.width / parts, all.width / parts);
                  };
                  const std::span<const Rows> in = step.inputs;
                  step.kernels.recur({part(in[0], recurrence.key_heads), part(in[1], recurrence.key_heads),
                                      part(in[2], heads), part(in[3], heads), part(in[4], heads), part(in[5], heads),
                                      part(in[6], heads), part(step.out, heads), recurrence.reads_first,
                                      recurrent_head(step, recurrence.state, sequence, head)});
                });
}

void run(const op::SelectiveScan& scan, const Step& step) {
  const int64_t width = step.out.width;
  const int64_t depth = step.inputs[2].width;
  const Rows rates{const_cast<float*>(scan.rates.data()), depth, width, width};
  for (int64_t sequence = 0; sequence < std::ssize(step.batch.segments); ++sequence) {
    const auto mine = [&](const Rows& all) { return rows_of(all, step.starts, sequence); };
    const Rows state{recurrent_head(step, scan.state, sequence, 0), depth, width, width};
    step.for_each(ceil_div(width, kStrip), kStrip * depth * mine(step.out).count, [&](int64_t strip, int /*thread*/) {
      const auto part = [&](const Rows& rows) {
        return block(rows, 0, rows.count, strip * kStrip, std::min(kStrip, width - strip * kStrip));
      };
      step.kernels.scan({part(mine(step.inputs[0])), part(mine(step.inputs[1])), mine(step.inputs[2]),
                         mine(step.inputs[3]), part(mine(step.out)), part(rates), part(state)});
    });
  }
}

void run(const op::SelectOutputs& /*select*/, const Step& step) {
  step.for_each_row([&](int64_t row) {
    const int64_t next = sequence_of(step.starts, row) + 1;
    std::ranges::copy(step.inputs[0][step.input_starts[next] - (step.starts[next] - row)], step.out.row(row));
  });
}

}  // namespace inferrel::cpu

// Operations in which a row draws on its neighbours to both sides.

#include <algorithm>

#include "backends/cpu/encoder_kernels.h"
#include "backends/cpu/step.h"

namespace inferrel::cpu {

void run(const op::DepthwiseConv& conv, const Step& step) {
  constexpr int64_t kRows = EncoderKernels::kConvolvedRows;
  const int64_t width = step.out.width;
  const Rows taps{const_cast<float*>(conv.taps.data()), std::ssize(conv.taps) / width, width, width};
  const int64_t reach = taps.count + kRows - 1;
  float* const zeros = step.workspace.shared.reserve<float>(width);
  std::fill_n(zeros, width, 0.0F);
  const int64_t stride = round_up(reach, 8);
  const auto** const pointers = step.workspace.per_thread.reserve<const float*>(step.pool.threads() * stride);
  const std::span<const Stretch> stretches = cut_sequences(step, step.starts, kRows);
  step.for_each(std::ssize(stretches), kRows * width, [&](int64_t index, int thread) {
    const auto [sequence, first, count] = stretches[index];
    const Rows x = rows_of(step.inputs[0], step.starts, sequence);
    const float** const rows = pointers + thread * stride;
    for (int64_t i = 0, row = first - conv.pad_before; i < reach; ++i, ++row)
      rows[i] = row >= 0 && row < x.count ? x.row(row) : zeros;
    step.kernels.encoder->convolve_columns(rows, taps, block(step.out, step.starts[sequence] + first, count, 0, width));
  });
}

void run(const op::BlockAttention& attention, const Step& step) {
  const EncoderKernels& kernels = *step.kernels.encoder;
  const int64_t width = step.out.width / attention.heads;
  const int64_t size = attention.size;
  const std::span<const Stretch> blocks = cut_sequences(step, step.starts, size);
  const Rows scratch = step.thread_scratch(kernels.block_scratch(size, width));
  step.for_each(std::ssize(blocks) * attention.heads, size * size, [&](int64_t index, int thread) {
    const Stretch& rows = blocks[index / attention.heads];
    const int64_t head = index % attention.heads;
    const auto part = [&](const Rows& all) {
      return block(all, step.starts[rows.sequence] + rows.first, rows.count, head * width, width);
    };
    const Rows bias{const_cast<float*>(&attention.bias[head * size * size]), size, size, size};
    const std::vector<int32_t>& regions = attention.regions;
    kernels.attend_block({part(step.inputs[0]), part(step.inputs[1]), part(step.inputs[2]), part(step.out),
                          attention.scale, bias, regions.empty() ? nullptr : &regions[rows.first % regions.size()]},
                         scratch.row(thread));
  });
}

void run(const op::Gather& gather, const Step& step) {
  const int64_t period = std::ssize(gather.order);
  step.for_each_row([&](int64_t row) {
    const int64_t sequence = sequence_of(step.starts, row);
    const Rows x = rows_of(step.inputs[0], step.input_starts, sequence);
    float* out = step.out.row(row);
    for (int64_t part = 0; part < gather.joined; ++part) {
      const int64_t place = (row - step.starts[sequence]) * gather.joined + part;
      const int64_t source = place - place % period + gather.order[place % period];
      out = source < x.count ? std::copy_n(x.row(source), x.width, out) : std::fill_n(out, x.width, 0.0F);
    }
  });
}

}  // namespace inferrel::cpu

// Operations in which a row draws on its neighbours to both sides.

#include <algorithm>

#include "backends/cpu/encoder_kernels.h"
#include "backends/cpu/step.h"
#include "backends/cpu/tiles.h"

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
  const TileKernels* rounding = attention.rounds ? tile_kernels(step.kernels, step.precision) : nullptr;
  const TileKernels& tiles = rounding ? *rounding : step.kernels.encoder->tiles;
  const int64_t width = step.out.width / attention.heads;
  const int64_t size = attention.size;
  const std::span<const Stretch> blocks = cut_sequences(step, step.starts, size);
  const Rows scratch = step.thread_scratch(tiles.attention_scratch(size, width));
  step.for_each(std::ssize(blocks) * attention.heads, size * size, [&](int64_t index, int thread) {
    const Stretch& rows = blocks[index / attention.heads];
    const int64_t head = index % attention.heads;
    const auto part = [&](const Rows& all) {
      return block(all, step.starts[rows.sequence] + rows.first, rows.count, head * width, width);
    };
    const Rows bias{const_cast<float*>(&attention.bias[head * size * size]), size, size, size};
    const std::vector<int32_t>& regions = attention.regions;
    tiles.attend({part(step.inputs[0]), part(step.inputs[1]), part(step.inputs[2]), part(step.out), attention.scale,
                  bias, regions.empty() ? nullptr : &regions[rows.first % regions.size()]},
                 scratch.row(thread));
  });
}

bool try_on_tiles(const op::Attention& attention, const Step& step) {
  const bool plain = attention.state == kNone && !attention.causal && attention.window == 0 && attention.chunk == 0 &&
                     attention.soft_cap == 0 && attention.distance_bias.empty() && attention.slopes.empty() &&
                     attention.sinks.empty() && attention.kv_heads == attention.heads &&
                     attention.key_width == attention.value_width;
  const TileKernels* tiles = attention.rounds && plain ? tile_kernels(step.kernels, step.precision) : nullptr;
  if (!tiles) return false;
  int64_t longest = 0;
  for (size_t i = 1; i < step.starts.size(); ++i) longest = std::max(longest, step.starts[i] - step.starts[i - 1]);
  // Each task packs its head's keys and values, so queries are shared out only if threads would else be idle.
  constexpr int64_t kFewestQueries = 256;
  const int64_t shares = ceil_div(int64_t{4} * step.pool.threads(), attention.heads);
  const std::span<const Stretch> stretches =
      cut_sequences(step, step.starts, round_up(ceil_div(longest, shares), kFewestQueries));
  const int64_t width = attention.key_width;
  const Rows scratch = step.thread_scratch(tiles->attention_scratch(longest, width));
  step.for_each(std::ssize(stretches) * attention.heads, longest * width, [&](int64_t index, int thread) {
    const Stretch& stretch = stretches[index / attention.heads];
    const auto head = [&](const Rows& all) {
      const Rows rows = rows_of(all, step.starts, stretch.sequence);
      return block(rows, 0, rows.count, index % attention.heads * width, width);
    };
    const auto own = [&](const Rows& all) { return block(head(all), stretch.first, stretch.count, 0, width); };
    tiles->attend(
        {own(step.inputs[0]), head(step.inputs[1]), head(step.inputs[2]), own(step.out), attention.scale, {}, nullptr},
        scratch.row(thread));
  });
  return true;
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

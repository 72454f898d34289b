// Operations with a recurrent state. They go token by token, so that no chunking of a prompt changes their rounding.

#include "backends/cuda/kernels/cells.cuh"
#include "base/error.h"

namespace inferrel::cuda {
namespace {

/// Where the sequences of a batch keep one state.
struct States {
  DeviceBatch batch;
  int state;

  __device__ float* of(int sequence) const { return reinterpret_cast<float*>(*batch.table(sequence, state)); }
  /// If so, its state holds anything at all, and stands for zeros.
  __device__ bool is_new(int sequence) const { return batch.sequences[sequence].position == 0; }
};

struct Recurring {
  DeviceRows queries, keys, values, decay, beta, probe, spread, out;
  Ragged axis;
  States states;
  int key_heads;
  int value_heads;
  bool reads_first;
};

/// A token's numbers for one lane's rows of a matrix.
template <int kRows>
struct TokenTerms {
  float query[kRows], key[kRows], decay[kRows], probe[kRows], spread[kRows];
  float value, beta;
};

/// The columns of a state are independent. A warp keeps one in its registers; in memory it is contiguous.
template <int kRows>
__global__ __launch_bounds__(kBlockThreads) void recurrence_kernel(const __grid_constant__ Recurring r) {
  take_turn();
  const int sequence = blockIdx.x;
  const int column = blockIdx.y * kBlockWarps + own_warp();
  if (column >= r.out.width) return;
  const int depth = r.keys.width / r.key_heads;
  const int head = column / (r.out.width / r.value_heads);
  const int key_column = head % r.key_heads * depth;
  const int end = r.axis.starts[sequence + 1];
  const auto terms_of = [&](int row) {
    TokenTerms<kRows> terms{};
    if (row == end) return terms;
    terms.value = r.values.row(row)[column];
    if (r.beta.data) terms.beta = r.beta.row(row)[head];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      const int k = i * kLanes + own_lane();
      if (k >= depth) continue;
      terms.query[i] = r.queries.row(row)[key_column + k];
      terms.key[i] = r.keys.row(row)[key_column + k];
      terms.decay[i] = r.decay.row(row)[r.decay.width == r.value_heads ? head : head * depth + k];
      if (r.probe.data) terms.probe[i] = r.probe.row(row)[head * depth + k];
      if (r.probe.data) terms.spread[i] = r.spread.row(row)[head * depth + k];
    }
    return terms;
  };

  float* const kept = r.states.of(sequence) + int64_t{column} * depth + own_lane();
  float state[kRows];
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    state[i] = r.states.is_new(sequence) || i * kLanes + own_lane() >= depth ? 0 : kept[i * kLanes];
  }
  const auto read = [&](const float (&weights)[kRows]) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kRows; ++i) sum = fmaf(weights[i], state[i], sum);
    return lane_sum(sum);
  };
  TokenTerms<kRows> next = terms_of(r.axis.starts[sequence]);
  for (int row = r.axis.starts[sequence]; row < end; ++row) {
    const TokenTerms<kRows> terms = next;
    next = terms_of(row + 1);
    const float before = r.reads_first ? read(terms.query) : 0;
    const float probed = r.probe.data ? read(terms.probe) : 0;
#pragma unroll
    for (int i = 0; i < kRows; ++i) state[i] *= terms.decay[i];
    const float value = r.beta.data ? (terms.value - read(terms.key)) * terms.beta : terms.value;
#pragma unroll
    for (int i = 0; i < kRows; ++i) state[i] = fmaf(probed, terms.spread[i], fmaf(value, terms.key[i], state[i]));
    const float result = r.reads_first ? before : read(terms.query);
    if (own_lane() == 0) r.out.row(row)[column] = result;
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (i * kLanes + own_lane() < depth) kept[i * kLanes] = state[i];
  }
}

struct Scanning {
  DeviceRows x, step, b, c, out;
  Ragged axis;
  States states;
  const float* rates;
};

constexpr int kScanLanes = 16;

/// Each column has kScanLanes lanes, and each of those one of its states. A deeper scan takes several passes.
__global__ __launch_bounds__(kBlockThreads) void scan_kernel(const __grid_constant__ Scanning scan) {
  take_turn();
  const int sequence = blockIdx.x;
  const int wanted = (blockIdx.y * kBlockThreads + threadIdx.x) / kScanLanes;
  const int column = min(wanted, scan.out.width - 1);
  const int end = scan.axis.starts[sequence + 1];
  for (int first = 0; first < scan.b.width; first += kScanLanes) {
    const int n = first + threadIdx.x % kScanLanes;
    const bool active = n < scan.b.width && wanted == column;
    const auto terms_of = [&](int row) {
      if (!active || row == end) return float4{};
      return float4{scan.x.row(row)[column], scan.step.row(row)[column], scan.b.row(row)[n], scan.c.row(row)[n]};
    };
    float* const kept = scan.states.of(sequence) + column * scan.b.width + n;
    const float rate = active ? scan.rates[n * scan.out.width + column] : 0;
    float state = active && !scan.states.is_new(sequence) ? *kept : 0;
    float4 next = terms_of(scan.axis.starts[sequence]);
    for (int row = scan.axis.starts[sequence]; row < end; ++row) {
      const auto [x, step, b, c] = next;
      next = terms_of(row + 1);
      state = fmaf(step * x, b, state * expf(step * rate));
      const float sum = lane_sum<kScanLanes>(state * c);
      float& out = scan.out.row(row)[column];
      if (active && n == first) out = first == 0 ? sum : out + sum;
    }
    if (active) *kept = state;
  }
}

}  // namespace

void run(const op::CausalConv& conv, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const Ragged axis = step.axis;
  const States states{step.batch, conv.state};
  const float* taps = step.on_gpu(conv.taps);
  const auto earlier = static_cast<int>(step.states[conv.state].key_width);
  const auto input = [=] __device__(int sequence, int offset, int column) -> float {
    if (offset >= 0) return x.row(axis.starts[sequence] + offset)[column];
    return states.is_new(sequence) ? 0 : states.of(sequence)[(earlier + offset) * x.width + column];
  };
  fill(step, [=] __device__(int row, int column) {
    const int sequence = axis.sequence_of(row);
    float sum = 0;
    for (int tap = 0; tap <= earlier; ++tap) {
      sum =
          fmaf(input(sequence, row - axis.starts[sequence] - earlier + tap, column), taps[tap * x.width + column], sum);
    }
    return sum;
  });
  for_each_cell(step.stream, axis.sequences, x.width, [=] __device__(int sequence, int column) {
    for (int row = 0; row < earlier; ++row) {
      states.of(sequence)[row * x.width + column] = input(sequence, axis.length(sequence) - earlier + row, column);
    }
  });
}

void run(const op::Recurrence& recurrence, const Step& step) {
  const std::span<const DeviceRows> in = step.inputs;
  const int64_t depth = step.states[recurrence.state].key_width;
  if (depth > 16 * kLanes)
    fail("a recurrent state of {} rows is more than a GPU's {}; use --device cpu", depth, 16 * kLanes);
  const auto kernel = depth <= 2 * kLanes   ? recurrence_kernel<2>
                      : depth <= 4 * kLanes ? recurrence_kernel<4>
                      : depth <= 8 * kLanes ? recurrence_kernel<8>
                                            : recurrence_kernel<16>;
  launch(kernel, step.stream, dim3(step.axis.sequences, pieces(step.out.width, kBlockWarps)), kBlockThreads, 0,
         Recurring{in[0],
                   in[1],
                   in[2],
                   in[3],
                   in[4],
                   in[5],
                   in[6],
                   step.out,
                   step.axis,
                   {step.batch, recurrence.state},
                   static_cast<int>(recurrence.key_heads),
                   static_cast<int>(recurrence.value_heads),
                   recurrence.reads_first});
}

void run(const op::SelectiveScan& scan, const Step& step) {
  const std::span<const DeviceRows> in = step.inputs;
  launch(scan_kernel, step.stream, dim3(step.axis.sequences, pieces(step.out.width, kBlockThreads / kScanLanes)),
         kBlockThreads, 0,
         Scanning{in[0], in[1], in[2], in[3], step.out, step.axis, {step.batch, scan.state}, step.on_gpu(scan.rates)});
}

}  // namespace inferrel::cuda

// Operations that run along each sequence's rows, and keep no state.

#include "backends/cuda/kernels/formulas.cuh"

namespace inferrel::cuda {
namespace {

struct Scatter {
  float mean;
  float variance;
};

struct Summing {
  DeviceRows x;
  Ragged axis;
  int span;
  int slices;
  double2* sums;  ///< Of values and of their squares: [sequences, slices, columns].
  Scatter* scatters;

  __device__ void operator()(int place, int column) const {
    const int sequence = place / slices;
    double2 own{};
#pragma unroll 4
    for (int row = axis.starts[sequence] + place % slices; row < axis.starts[sequence + 1]; row += slices) {
      const double value = x.row(row)[column];
      own = {own.x + value, own.y + value * value};
    }
    sums[int64_t{place} * x.width + column] = own;
  }
};

/// A warp for each run of each sequence.
__global__ void scatter_kernel(const __grid_constant__ Summing summing) {
  take_turn();
  const int runs = summing.x.width / summing.span;
  const int sequence = blockIdx.x / runs;
  const double2* first =
      summing.sums + int64_t{sequence} * summing.slices * summing.x.width + blockIdx.x % runs * summing.span;
  double2 own{};
  for (int i = own_lane(); i < summing.slices * summing.span; i += kLanes) {
    const double2 more = first[int64_t{i / summing.span} * summing.x.width + i % summing.span];
    own = {own.x + more.x, own.y + more.y};
  }
  const double count = static_cast<double>(summing.axis.length(sequence)) * summing.span;
  const double mean = lane_sum(own.x) / count;
  const double variance = lane_sum(own.y) / count - mean * mean;
  if (own_lane() == 0)
    summing.scatters[blockIdx.x] = {static_cast<float>(mean), variance < 0 ? 0 : static_cast<float>(variance)};
}

/// Of each run of `span` columns over each sequence. In doubles, since a song has millions of rows.
const Scatter* scatters_of(const Step& step, int span, int threads_for_each_sequence) {
  const DeviceRows x = step.inputs[0];
  const int sequences = step.input_axis.sequences;
  const int slices = pieces(threads_for_each_sequence, x.width);
  const int runs = sequences * (x.width / span);
  const Summing summing{x,
                        step.input_axis,
                        span,
                        slices,
                        step.workspace.sums.reserve<double2>(int64_t{sequences} * slices * x.width),
                        step.workspace.indices.reserve<Scatter>(runs)};
  for_each_cell(step.stream, sequences * slices, x.width, summing);
  launch(scatter_kernel, step.stream, runs, kLanes, 0, summing);
  return summing.scatters;
}

struct Responding {
  Ragged axis;
  int width;
  float epsilon;
  const float* weight;
  const Scatter* scatters;
  float* factors;
};

/// A block for each sequence.
__global__ __launch_bounds__(kBlockThreads) void response_kernel(const __grid_constant__ Responding r) {
  take_turn();
  const int first = blockIdx.x * r.width;
  const auto length_of = [&](int column) {
    const auto [mean, variance] = r.scatters[first + column];
    return sqrtf(fmaf(mean, mean, variance) * static_cast<float>(r.axis.length(blockIdx.x)));
  };
  float sum = 0;
  for (int column = threadIdx.x; column < r.width; column += kBlockThreads) sum += length_of(column);
  const float mean = block_sum(sum) / r.width;
  for (int column = threadIdx.x; column < r.width; column += kBlockThreads) {
    r.factors[first + column] = 1 + r.weight[column] * length_of(column) / (mean + r.epsilon);
  }
}

}  // namespace

void run(const op::Positions& /*positions*/, const Step& step) {
  const Ragged axis = step.axis;
  const DeviceBatch batch = step.batch;
  fill(step, [=] __device__(int row, int /*column*/) {
    const int sequence = axis.sequence_of(row);
    return static_cast<float>(batch.sequences[sequence].position + row - axis.starts[sequence]);
  });
}

void run(const op::TextNumbers& /*numbers*/, const Step& step) {
  const Ragged axis = step.axis;
  const DeviceBatch batch = step.batch;
  fill(step, [=] __device__(int row, int /*column*/) {
    const int sequence = axis.sequence_of(row);
    const int second = batch.sequences[sequence].second_text;
    return second > 0 && row - axis.starts[sequence] >= second ? 1.0F : 0.0F;
  });
}

void run(const op::NormOverTime& norm, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const Ragged axis = step.axis;
  const auto span = static_cast<int>(norm.span);
  const Scatter* scatters = scatters_of(step, span, 32768);
  const float* weight = step.on_gpu(norm.weight);
  const float* bias = step.on_gpu(norm.bias);
  const float epsilon = norm.epsilon;
  const Activation function = norm.activation;
  fill(step, [=] __device__(int row, int column) {
    const Scatter scatter = scatters[(axis.sequence_of(row) * x.width + column) / span];
    return activated(function, DeviceNorm::apply({scatter.mean, rsqrtf(scatter.variance + epsilon)}, x.row(row)[column],
                                                 weight ? weight[column] : 1, bias ? bias[column] : 0));
  });
}

void run(const op::ResponseNorm& norm, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const Ragged axis = step.axis;
  const Responding responding{axis,
                              x.width,
                              norm.epsilon,
                              step.on_gpu(norm.weight),
                              scatters_of(step, 1, 32768),
                              step.workspace.normalized.reserve<float>(int64_t{axis.sequences} * x.width)};
  launch(response_kernel, step.stream, axis.sequences, kBlockThreads, 0, responding);
  const float* factors = responding.factors;
  const float* bias = step.on_gpu(norm.bias);
  fill(step, [=] __device__(int row, int column) {
    return fmaf(x.row(row)[column], factors[axis.sequence_of(row) * x.width + column], bias[column]);
  });
}

void run(const op::Gather& gather, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const Ragged from = step.input_axis;
  const Ragged to = step.axis;
  const int32_t* order = step.on_gpu(gather.order);
  const auto period = static_cast<int>(gather.order.size());
  const auto joined = static_cast<int>(gather.joined);
  const DeviceRows out = step.out;
  for_each_cell(step.stream, out.count * joined, pieces(x.width, 4), [=] __device__(int part, int piece) {
    const int sequence = to.sequence_of(part / joined);
    const int place = part - to.starts[sequence] * joined;
    const int source = place - place % period + order[place % period];
    const int left = x.width - 4 * piece;
    store(out.row(part / joined) + part % joined * x.width + 4 * piece, left,
          load<4>(x.row(from.starts[sequence] + source) + 4 * piece, source < from.length(sequence) ? left : 0));
  });
}

void run(const op::DepthwiseConv& conv, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const Ragged axis = step.axis;
  const float* taps = step.on_gpu(conv.taps);
  const auto size = static_cast<int>(conv.taps.size()) / x.width;
  const auto before = static_cast<int>(conv.pad_before);
  const DeviceRows out = step.out;
  for_each_cell(step.stream, out.count, pieces(out.width, 4), [=] __device__(int row, int piece) {
    const int sequence = axis.sequence_of(row);
    const int column = 4 * piece;
    const int first = row - before;
    Values<4> sums{};
    for (int tap = max(axis.starts[sequence] - first, 0); tap < min(size, axis.starts[sequence + 1] - first); ++tap) {
      const Values<4> values = load<4>(x.row(first + tap) + column, x.width - column);
      const Values<4> weights = load<4>(taps + tap * x.width + column, x.width - column);
      for (int i = 0; i < 4; ++i) sums.at[i] = fmaf(values.at[i], weights.at[i], sums.at[i]);
    }
    store(out.row(row) + column, x.width - column, sums);
  });
}

void run(const op::SelectOutputs& /*select*/, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const Ragged from = step.input_axis;
  const Ragged to = step.axis;
  fill(step, [=] __device__(int row, int column) {
    const int next = to.sequence_of(row) + 1;
    return x.row(from.starts[next] - (to.starts[next] - row))[column];
  });
}

void run(const op::Pool& pool, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const Ragged from = step.input_axis;
  const Pooling kind = pool.kind;
  const Scatter* scatters = kind == Pooling::mean ? scatters_of(step, 1, 4096) : nullptr;
  fill(step, [=] __device__(int sequence, int column) {
    if (scatters) return scatters[sequence * x.width + column].mean;
    return x.row(kind == Pooling::cls ? from.starts[sequence] : from.starts[sequence + 1] - 1)[column];
  });
}

}  // namespace inferrel::cuda

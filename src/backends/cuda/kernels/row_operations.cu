// Operations in which each row stands alone.

#include "backends/cuda/kernels/formulas.cuh"

namespace inferrel::cuda {
namespace {

struct Normalizing {
  DeviceNorm norm;
  DeviceRows x;
  DeviceRows out;
};

/// A block for each run.
__global__ __launch_bounds__(kBlockThreads) void norm_kernel(const __grid_constant__ Normalizing arguments) {
  const DeviceNorm& norm = arguments.norm;
  const int runs = arguments.x.width / norm.span;
  const int first = blockIdx.x % runs * norm.span;
  const float* x = arguments.x.row(blockIdx.x / runs) + first;
  float* out = arguments.out.row(blockIdx.x / runs) + first;
  take_turn();
  const auto read = [&](int column) { return load<8>(x + column, norm.span - column); };
  const Moments moments = block_moments(norm, read);
  for_each_octet<2>(
      norm.span, [&](int column) { return norm.apply(moments, column, read(column)); },
      [&](int column, const Values<8>& values) { store(out + column, norm.span - column, values); });
}

/// Column `column` of the result is column column / `span` * `step` + column % `span` of `x`, in one of `times` runs.
struct Gathering {
  DeviceRows x;
  int span;
  int step;
  int times = 1;

  __device__ float operator()(int row, int column) const {
    return x.row(row)[column / span / times * step + column % span];
  }
};

}  // namespace

void run(const op::Input& /*input*/, const Step& step) {
  const float* input = step.batch.input;
  const int64_t width = step.out.width;
  fill(step, [=] __device__(int row, int column) { return input[row * width + column]; });
}

void run(const op::SliceHeads& slice, const Step& step) {
  DeviceRows x = step.inputs[0];
  x.data += slice.first;
  const auto heads = static_cast<int>(slice.heads);
  fill(step, Gathering{x, step.out.width / heads, x.width / heads});
}

void run(const op::Repeat& repeat, const Step& step) {
  const auto span = static_cast<int>(repeat.span);
  fill(step, Gathering{step.inputs[0], span, span, step.out.width / step.inputs[0].width});
}

void run(const op::Concat& concat, const Step& step) {
  const auto heads = static_cast<int>(concat.heads);
  DeviceRows out = step.out;
  for (const DeviceRows x : step.inputs) {
    const int span = x.width / heads;
    const int head_width = out.width / heads;
    for_each_cell(step.stream, out.count, x.width, [=] __device__(int row, int column) {
      out.row(row)[column / span * head_width + column % span] = x.row(row)[column];
    });
    out.data += span;
  }
}

void run(const op::SumHeads& /*sum*/, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const DeviceRows out = step.out;
  const int span = x.width / out.width;
  for_each_cell(step.stream, out.count, out.width, [=] __device__(int row, int head) {
    float sum = 0;
    for (int i = 0; i < span; ++i) sum += x.row(row)[head * span + i];
    out.row(row)[head] = sum;
  });
}

void run(const op::Clamp& clamp, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const op::Clamp range = clamp;
  fill(step, [=] __device__(int row, int column) {
    // By comparisons, which leave NaN as it is.
    const float value = x.row(row)[column];
    return value < range.lowest ? range.lowest : value > range.highest ? range.highest : value;
  });
}

void run(const op::Arithmetic& arithmetic, const Step& step) {
  const DeviceRows a = step.inputs[0];
  const DeviceRows b = step.inputs[1];
  const bool adds = arithmetic.kind == op::Arithmetic::add;
  fill(step, [=] __device__(int row, int column) {
    return adds ? a.row(row)[column] + b.row(row)[column] : a.row(row)[column] * b.row(row)[column];
  });
}

void run(const op::Activate& activate, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const Activation function = activate.function;
  fill(step, [=] __device__(int row, int column) { return activated(function, x.row(row)[column]); });
}

void run(const op::Norm& norm, const Step& step) {
  launch(norm_kernel, step.stream, step.out.count * (step.out.width / norm.span), threads_for(norm.span), 0,
         Normalizing{on_gpu(step, &norm), step.inputs[0], step.out});
}

void run(const op::RopeAngles& angles, const Step& step) {
  const DeviceRows positions = step.inputs[0];
  const DeviceRows out = step.out;
  const float* frequencies = step.on_gpu(angles.frequencies);
  const float magnitude = angles.magnitude;
  for_each_cell(step.stream, out.count, out.width / 2, [=] __device__(int row, int pair) {
    // In F32, as the models were trained.
    const float angle = *positions.row(row) * frequencies[pair];
    out.row(row)[pair] = magnitude * cosf(angle);
    out.row(row)[out.width / 2 + pair] = magnitude * sinf(angle);
  });
}

void run(const op::Rope& rope, const Step& step) {
  const DeviceRows x = step.inputs[0];
  const DeviceRows angles = step.inputs[1];
  const auto width = static_cast<int>(rope.head_width);
  const bool halves = rope.pairs == RopePairs::halves;
  fill(step, [=] __device__(int row, int column) {
    const float* own = x.row(row) + column;
    const int within = column % width;
    const int pairs = angles.width / 2;
    if (within >= 2 * pairs) return *own;
    const bool leads = halves ? within < pairs : within % 2 == 0;
    const float* cosine = angles.row(row) + (halves ? within % pairs : within / 2);
    return turned(*own, own[(leads ? 1 : -1) * (halves ? pairs : 1)], *cosine, cosine[pairs], leads);
  });
}

}  // namespace inferrel::cuda

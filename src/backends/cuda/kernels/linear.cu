// Picks the way to compute a product, and completes the sums of those that leave them raw.

#include "backends/cuda/kernels/product.cuh"

namespace inferrel::cuda {
namespace {

using op::Linear;

/// The most rounded input and raw sums held at once. Only audio and experts have more.
constexpr int64_t kWaveBytes = 384 << 20;
constexpr int64_t kMostExpandedBytes = 768 << 20;

/// As few as still give a large GPU's every processor enough warps. It must not depend on the batch.
int slices_for(const Product& product) {
  constexpr int kBusyWarps = 1536;
  const int uses = product.routing.data ? product.routing.width / 2 : product.groups;
  const int most = std::min(product.chunks, +Product::kMostSlices);
  int slices = 1;
  while (2 * slices <= most && int64_t{product.tiles} * uses * slices < kBusyWarps) slices *= 2;
  return slices;
}

Sliding sliding(const Window& window) {
  const auto size = static_cast<int>(window.size);
  const auto pad = static_cast<int>(window.pad_before);
  const auto stride = static_cast<int>(window.stride);
  if (window.across == 0) return {size, stride, pad, 1, 1, 1, 0};
  return {size, stride, pad, static_cast<int>(window.across), size, static_cast<int>(window.places(window.across)),
          pad};
}

Product describe(const Linear& linear, const Step& step, int first_part) {
  Product product{};
  product.part_count = std::min(static_cast<int>(linear.parts.size()) - first_part, +Product::kMostParts);
  int column = 0;
  for (int part = 0; part < first_part + product.part_count; ++part) {
    const DeviceMatrix& matrix = step.matrices[part];
    if (part >= first_part) {
      product.parts[part - first_part] = {matrix, step.on_gpu(linear.parts[part].bias), column, product.tiles};
      product.tiles += matrix.row_tiles;
      product.terms = std::max(product.terms, matrix.terms);
    }
    column += linear.gated ? 0 : matrix.outputs;
  }
  product.inputs = static_cast<int>(linear.parts[0].matrix.inputs());
  product.chunks = step.matrices[0].chunks;
  product.groups = static_cast<int>(linear.groups);
  product.activation = linear.activation;
  product.gated = linear.gated;
  product.scale = linear.scale;
  if (linear.window) product.window = sliding(*linear.window);
  product.x = step.inputs[Linear::x];
  product.routing = step.inputs[Linear::routing];
  product.residual = step.inputs[Linear::residual];
  product.out = step.out;
  product.input_axis = step.input_axis;
  product.axis = step.axis;
  product.rows = step.out.count;
  product.repeats = product.routing.data ? step.out.count / product.x.count : 1;
  product.slices = slices_for(product);
  return product;
}

struct Finish {
  Product product;
  RawSums raw;

  /// Four outputs of a part, from `output` on.
  __device__ Values<4> scaled(const Product::Part& part, int place, int layer, int output) const {
    const float* sums = raw.sums + int64_t{place} * product.sum_width() + part.first_tile * kTileRows + output;
    const int64_t slice_floats = int64_t{product.rows} * product.groups * product.sum_width();
    const Values<4> scales = load<4, true>(part.matrix.scales(layer) + output, 4);
    const int outputs = part.matrix.outputs;
    const Values<4> biases = load<4>(part.bias + layer * outputs + output, part.bias ? outputs - output : 0);
    const float input_scale = raw.input_scales[product.routing.data ? place / product.repeats : place];
    Values<4> values{};
#pragma unroll
    for (int slice = 0; slice < Product::kMostSlices; ++slice) {
      const Values<4> more = load<4, true>(sums + slice * slice_floats, product.slices - slice);
#pragma unroll
      for (int i = 0; i < 4; ++i) values.at[i] += more.at[i];
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) values.at[i] = fmaf(values.at[i] * input_scale, scales.at[i], biases.at[i]);
    return values;
  }

  __device__ void operator()(int place, int piece) const {
    const int row = product.first_row + place / product.groups;
    const int group = place % product.groups;
    const int layer = product.matrix_of(row, group);
    const Product::Part& part = product.part_of_tile(4 * piece / kTileRows);
    const int output = 4 * piece - part.first_tile * kTileRows;
    const int left = part.matrix.outputs - output;
    const int column = part.first_column + group * part.matrix.outputs + output;
    const Values<4> residual = load<4>(product.residual.row(row) + column, product.residual.data ? left : 0);
    Values<4> values = scaled(part, place, layer, output);
    const Values<4> second = product.gated ? scaled(product.parts[1], place, layer, output) : Values<4>{};
#pragma unroll
    for (int i = 0; i < 4; ++i) values.at[i] = product.complete(values.at[i], second.at[i], residual.at[i]);
    store(product.out.row(row) + column, left, values);
  }
};

void multiply_in_waves(Product product, const Step& step) {
  const int tokens = product.routing.data ? product.routing.count : product.rows;
  const bool is_large = step.precision != Precision::f32 && tokens > kSmallBatch;
  const bool expands = is_large && !product.routing.data && expanded_bytes(product) <= kMostExpandedBytes;
  if (is_large) product.slices = 1;
  if (expands) expand_weights(product, step);

  const int64_t input_bytes = int64_t{expands ? product.inputs : product.chunks * kChunk} * 3 * product.terms;
  const int64_t row_bytes =
      product.groups * (input_bytes / product.repeats + int64_t{4} * product.slices * product.sum_width());
  const auto wave = static_cast<int>(round_up(ceil_div(kWaveBytes, row_bytes), product.repeats));
  for (; product.first_row < product.out.count; product.first_row += wave) {
    product.rows = std::min(wave, product.out.count - product.first_row);
    const RawSums raw = expands ? multiply_expanded(product, step) : multiply_tiled(product, step);
    for_each_cell(step.stream, product.rows * product.groups, product.sum_width() / (product.gated ? 8 : 4),
                  Finish{product, raw});
  }
}

}  // namespace

int64_t workspace_bytes(const Linear& linear, int64_t rows) {
  int64_t outputs = 0;
  for (const Linear::Part& part : linear.parts) outputs += linear.groups * part.matrix.outputs();
  const int64_t inputs = linear.parts[0].matrix.inputs();
  const int64_t expanded = rows > kSmallBatch ? 2 * outputs * inputs : 0;
  return std::min(kMostExpandedBytes, expanded) +
         2 * std::min(kWaveBytes, rows * (2 * linear.groups * inputs + 4 * outputs));
}

void run(const Linear& linear, const Step& step) {
  DeviceRows x = step.inputs[Linear::x];
  const op::Norm* norm = linear.norm ? &*linear.norm : nullptr;
  if (norm && norm->span != x.width) {
    // A product can only fold in the norm of a whole row.
    Step first = step;
    first.out = {step.workspace.normalized.reserve<float>(int64_t{x.count} * x.width), x.count, x.width, x.width};
    run(*std::exchange(norm, nullptr), first);
    x = first.out;
  }
  for (int part = 0; part < std::ssize(linear.parts); part += Product::kMostParts) {
    Product product = describe(linear, step, part);
    product.x = x;
    product.norm = on_gpu(step, norm);
    suits_one_row(product) ? multiply_one_row(product, step) : multiply_in_waves(product, step);
  }
}

}  // namespace inferrel::cuda

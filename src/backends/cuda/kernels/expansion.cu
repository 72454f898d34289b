// Weights written out in full: a few rows for embeddings, and whole matrices for cuBLAS to multiply a prompt by.
//
// With two terms, a row of weights is (first, first, second) and a row of input (first, second, first), so that one
// product three times as long gives all that matters of the four.

#include "backends/cuda/blas.h"
#include "backends/cuda/kernels/product.cuh"

namespace inferrel::cuda {
namespace {

struct Expansion {
  Product product;
  uint4* weights;  ///< [groups, sum_width(), row_octets()]
  uint4* input;    ///< [places(), row_octets()]
  float* input_scales;

  constexpr int term_octets() const { return pieces(product.inputs, 8); }
  constexpr int copies() const { return product.terms == 2 ? 3 : 1; }
  constexpr int row_octets() const { return term_octets() * copies(); }
};

constexpr int kExpandingWarps = 4;

__global__ __launch_bounds__(kExpandingWarps* kLanes) void expand_kernel(const __grid_constant__ Expansion expansion) {
  // A lane decodes a piece of two rows, and memory wants whole rows.
  __shared__ Octet turned[kExpandingWarps][kTileRows][kChunkPieces];
  const Product& product = expansion.product;
  const int chunk = blockIdx.y * kExpandingWarps + own_warp();
  const Product::Part& part = product.part_of_tile(blockIdx.x);
  const int lane = own_lane();
  const int octet = chunk * kLanes + lane;
  take_turn();
  if (chunk >= product.chunks) return;
  for (int copy = 0; copy < expansion.copies(); ++copy) {
    with_tile(part.matrix.format, [&](auto kind) {
      using Tile = decltype(kind)::type;
      const Tile tile(part.matrix.tile(blockIdx.z, blockIdx.x - part.first_tile, chunk), lane);
#pragma unroll
      for (int i = 0; i < 2 * kOctets; ++i) {
        turned[own_warp()][lane / 4 + i % 2 * 8][lane % 4 * kLanePieces + i / 2] =
            copy / 2 < Tile::kTerms ? tile.octet(part.matrix, i % 2, i / 2, copy / 2) : Octet{};
      }
    });
    __syncwarp();
    const int64_t first_row = (int64_t{blockIdx.z} * product.tiles + blockIdx.x) * kTileRows;
    for (int row = 0; row < kTileRows && octet < expansion.term_octets(); ++row) {
      expansion.weights[(first_row + row) * expansion.row_octets() + copy * expansion.term_octets() + octet] =
          turned[own_warp()][row][lane + lane / kOctets];
    }
    __syncwarp();
  }
}

/// cuBLAS sums a whole row at once, so the row has one scale.
__global__ __launch_bounds__(kBlockThreads) void round_rows_kernel(const __grid_constant__ Expansion expansion) {
  take_turn();
  const Product& product = expansion.product;
  const InputRow<false> source(product, blockIdx.x);
  const Moments moments = input_moments(product, source);
  float largest = 0;
  float squares = 0;
  for_each_input(product, source, moments, [&](int /*column*/, const Values<8>& values, float own_squares) {
    largest = largest_magnitude(values, largest);
    squares += own_squares;
  });
  const int exponent = exponent_to_fit(across_warps(lane_max(largest), [](float x) { return x; }));
  const float factor = product.norm.only_scales() ? product.norm.factor(block_sum(squares)) : 1;
  if (threadIdx.x == 0) expansion.input_scales[blockIdx.x] = factor * power_of_two(exponent);
  uint4* const row = expansion.input + int64_t{blockIdx.x} * expansion.row_octets();
  for_each_input(product, source, moments, [&](int column, const Values<8>& values, float /*squares*/) {
    if (column >= product.inputs) return;
    Octet* const first = row + column / 8;
    *first = term_of(values, exponent, 0);
    if (product.terms == 1) return;
    first[expansion.term_octets()] = term_of(values, exponent, 1);
    first[2 * expansion.term_octets()] = term_of(values, exponent, 0);
  });
}

Expansion expansion_of(const Product& product, const Step& step) {
  return {product, step.workspace.weights.reserve<uint4>(expanded_bytes(product) / sizeof(uint4)), nullptr, nullptr};
}

}  // namespace

int64_t expanded_bytes(const Product& product) {
  return int64_t{product.groups} * product.sum_width() * Expansion{product, {}, {}, {}}.row_octets() * sizeof(uint4);
}

void expand_weights(const Product& product, const Step& step) {
  launch(expand_kernel, step.stream, dim3(product.tiles, pieces(product.chunks, kExpandingWarps), product.groups),
         kExpandingWarps * kLanes, 0, expansion_of(product, step));
}

RawSums multiply_expanded(const Product& product, const Step& step) {
  Workspace& workspace = step.workspace;
  Expansion expansion = expansion_of(product, step);
  const int64_t places = product.places();
  expansion.input = workspace.input.reserve<uint4>(places * expansion.row_octets());
  expansion.input_scales = workspace.scales.reserve<float>(places);
  auto* const sums = workspace.sums.reserve<float>(places * product.sum_width());
  launch(round_rows_kernel, step.stream, product.places(), threads_for(product.inputs), 0, expansion);
  multiply_halves(step, {product.rows, product.groups, 8 * expansion.row_octets(), product.sum_width()},
                  expansion.input, expansion.weights, sums);
  return {sums, expansion.input_scales};
}

void run(const op::Embed& /*embed*/, const Step& step) {
  constexpr int kLaneColumns = 8 * kOctets;
  const DeviceMatrix table = step.matrices[0];
  const DeviceRows ids = step.inputs[0];
  const DeviceRows out = step.out;
  for_each_cell(step.stream, out.count, pieces(out.width, 8), [=] __device__(int row, int octet) {
    const int id = min(max(static_cast<int>(*ids.row(row)), 0), table.outputs - 1);
    const int column = 8 * octet;
    const float scale = table.scales(0)[id];
    Octet terms[2] = {};
    with_tile(table.format, [&](auto kind) {
      using Tile = decltype(kind)::type;
      const Tile tile(table.tile(0, id / kTileRows, column / kChunk), id % 8 * 4 + column % kChunk / kLaneColumns);
#pragma unroll
      for (int i = 0; i < 2 * kOctets * Tile::kTerms; ++i) {
        if (i % 2 == id / 8 % 2 && i / 2 % kOctets == octet % kOctets) {
          terms[i / 2 / kOctets] = tile.octet(table, i % 2, i / 2 % kOctets, i / 2 / kOctets);
        }
      }
    });
    Values<8> values;
    const auto put = [&](int i, Half2 first, Half2 second) {
      values.at[i] = (to_floats(first).x + to_floats(second).x) * scale;
      values.at[i + 1] = (to_floats(first).y + to_floats(second).y) * scale;
    };
    put(0, terms[0].x, terms[1].x);
    put(2, terms[0].y, terms[1].y);
    put(4, terms[0].z, terms[1].z);
    put(6, terms[0].w, terms[1].w);
    store(out.row(row) + column, out.width - column, values);
  });
}

}  // namespace inferrel::cuda

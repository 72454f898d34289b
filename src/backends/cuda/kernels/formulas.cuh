#pragma once

// Activations, norms and RoPE, for their own operations and for those that they are folded into.

#include "backends/cuda/kernels/cells.cuh"

namespace inferrel::cuda {

__device__ inline float sigmoid(float x) { return __fdividef(1, 1 + __expf(-x)); }

__device__ inline float activated(Activation function, float x) {
  const float positive = x < 0 ? 0 : x;
  switch (function) {
    case Activation::identity: break;
    case Activation::relu: return positive;
    case Activation::relu_squared: return positive * positive;
    case Activation::silu: return x * sigmoid(x);
    case Activation::gelu: return x * 0.5F * erfcf(x * -0.707106781F);
    // (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
    case Activation::gelu_tanh: return x * sigmoid(x * fmaf(x * x, 0.0713548163F, 1.59576912F));
    case Activation::sigmoid: return sigmoid(x);
    case Activation::tanh: return tanhf(x);
    case Activation::softplus: return positive + log1pf(expf(-fabsf(x)));
    case Activation::exp: return expf(x);
    case Activation::log: return logf(x);
    case Activation::floor: return floorf(x);
  }
  return x;
}

struct Moments {
  float mean = 0;
  float factor = 1;
};

struct DeviceNorm {
  NormKind kind;
  int span = 0;  ///< 0: there is no norm.
  float share;   ///< Of each square, in what the root is taken of.
  float epsilon;
  const float* weight;
  const float* bias;

  /// sum_of(term) is the sum of term(value) over the run.
  template <class Sum>
  __device__ Moments moments(const Sum& sum_of) const {
    if (span == 0) return {};
    const float mean = kind == NormKind::layer ? sum_of([](float x) { return x; }) / span : 0;
    const float squares = sum_of([&](float x) { return (x - mean) * (x - mean); });
    return {mean, factor(squares)};
  }

  __device__ float factor(float squares) const { return rsqrtf(fmaf(squares, share, epsilon)); }

  /// If so, a product may multiply first and apply the factor to its sums.
  constexpr bool only_scales() const { return span > 0 && kind != NormKind::layer && !bias; }

  /// Of the run's values from `column` on.
  template <bool kAligned = false, int kCount>
  __device__ Values<kCount> apply(const Moments& run, int column, Values<kCount> values) const {
    const Values<kCount> weights = load<kCount, kAligned>(weight + column, weight ? span - column : 0);
    const Values<kCount> biases = load<kCount, kAligned>(bias + column, bias ? span - column : 0);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float value = apply(run, values.at[i], weight ? weights.at[i] : 1, biases.at[i]);
      values.at[i] = column + (kAligned ? 0 : i) < span ? value : 0;
    }
    return values;
  }

  __device__ static float apply(const Moments& run, float value, float own_weight, float own_bias) {
    return fmaf((value - run.mean) * run.factor, own_weight, own_bias);
  }
};

inline DeviceNorm on_gpu(const Step& step, const op::Norm* norm) {
  if (!norm) return {};
  return {
      norm->kind,    static_cast<int>(norm->span), norm->kind == NormKind::l2 ? 1 : 1 / static_cast<float>(norm->span),
      norm->epsilon, step.on_gpu(norm->weight),    step.on_gpu(norm->bias)};
}

/// The most warps of a block that goes over a row.
inline constexpr int kRowWarps = 16;

/// Of one value from each warp of the block.
template <class Reduce>
__device__ float across_warps(float value, const Reduce& reduce) {
  __shared__ float values[kRowWarps];
  __syncthreads();
  if (own_lane() == 0) values[own_warp()] = value;
  __syncthreads();
  const int warp = own_lane() % kRowWarps;
  return reduce(warp * kLanes < static_cast<int>(blockDim.x) ? values[warp] : 0);
}

__device__ inline float block_sum(float value) {
  return across_warps(lane_sum(value), [](float x) { return lane_sum<kRowWarps>(x); });
}

/// The block calls body(column, read(column)) for each eighth column up to `width`, a multiple of kChunk. A thread
/// reads kAhead of its own before it uses any, since it would otherwise wait for each in turn.
template <int kAhead, class Read, class Body>
__device__ __forceinline__ void for_each_octet(int width, const Read& read, const Body& body) {
  const int step = 8 * blockDim.x;
#pragma unroll 1
  for (int first = 8 * threadIdx.x; first < width; first += kAhead * step) {
    decltype(read(0)) octets[kAhead];
#pragma unroll
    for (int i = 0; i < kAhead; ++i) octets[i] = read(first + i * step);
#pragma unroll
    for (int i = 0; i < kAhead; ++i) {
      if (first + i * step < width) body(first + i * step, octets[i]);
    }
  }
}

/// Of one run, by the whole block.
template <class Read>
__device__ Moments block_moments(const DeviceNorm& norm, const Read& read) {
  return norm.moments([&](const auto& term) {
    float sum = 0;
    for_each_octet<2>(norm.span, read, [&](int column, const Values<8>& octet) {
#pragma unroll
      for (int i = 0; i < 8; ++i) sum += column + i < norm.span ? term(octet.at[i]) : 0;
    });
    return block_sum(sum);
  });
}

/// A block that goes over so many columns with for_each_octet.
inline int threads_for(int width, int most_warps = kBlockWarps) {
  return std::min(pieces(width, kChunk), most_warps) * kLanes;
}

/// One of a pair of values, after RoPE. `leads` if it is the first.
__device__ inline float turned(float own, float other, float cosine, float sine, bool leads) {
  return fmaf(other, leads ? -sine : sine, own * cosine);
}

/// The least power of two by which values up to the warp's largest must be divided to stay under 2^15.
__device__ inline int exponent_to_fit(float largest) {
  // Magnitudes order as their bits do.
  const auto exponent = static_cast<int>(__reduce_max_sync(kAllLanes, __float_as_uint(largest)) >> 23);
  return min(max(exponent, 15), 254) - (127 + 14);
}

__device__ inline float power_of_two(int exponent) { return __uint_as_float((127 + exponent) << 23); }

template <int kCount>
__device__ float largest_magnitude(const Values<kCount>& values, float largest = 0) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) largest = fmaxf(largest, fabsf(values.at[i]));
  return largest;
}

}  // namespace inferrel::cuda

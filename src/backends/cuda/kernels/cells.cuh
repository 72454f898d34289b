#pragma once

// The plain kernels: a thread for each cell of a table.

#include <bit>

#include "backends/cuda/kernels/intrinsics.cuh"
#include "backends/cuda/step.h"

namespace inferrel::cuda {

inline constexpr unsigned kAllLanes = ~0U;
inline constexpr int kBlockThreads = 256;
inline constexpr int kBlockWarps = kBlockThreads / kLanes;

constexpr int pieces(int count, int size) { return (count + size - 1) / size; }

__device__ inline int own_lane() { return threadIdx.x % kLanes; }
__device__ inline int own_warp() { return threadIdx.x / kLanes; }

/// How a kernel starts that has nothing to do ahead of its input.
__device__ inline void take_turn() {
  await_earlier_kernels();
  admit_next_kernel();
}

/// Over each run of `kSpan` lanes. All of them get the same bits.
template <int kSpan = kLanes, class T>
__device__ T lane_sum(T value) {
#pragma unroll
  for (int distance = kSpan / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

template <int kSpan = kLanes>
__device__ float lane_max(float value) {
#pragma unroll
  for (int distance = kSpan / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// An integer that orders as the value does, with NaN above all.
__device__ inline uint32_t rank_of(float value) {
  const uint32_t bits = __float_as_uint(value + 0.0F);                 // the sum makes -0 equal to 0
  return value != value ? ~0U : bits >> 31 ? ~bits : bits | 1U << 31;  // NOLINT(misc-redundant-expression)
}

/// Eight F16s.
using Octet = uint4;

/// Both products of eight columns.
__device__ inline void multiply_add(float (&sums)[4], const Octet& upper, const Octet& lower, const Octet& other) {
  multiply_add(sums, uint2{upper.x, upper.y}, uint2{lower.x, lower.y}, uint2{other.x, other.y});
  multiply_add(sums, uint2{upper.z, upper.w}, uint2{lower.z, lower.w}, uint2{other.z, other.w});
}

/// The low two or the high two of a word's bytes, each of which is 128 more than it stands for.
__device__ inline Half2 signed_bytes(uint32_t word, bool high) {
  // Under the byte 0x64, a byte is the F16 of 1024 more.
  constexpr Half2 kOne = 0x3C003C00;
  constexpr Half2 kLess1152 = 0xE480E480;
  return times_plus(__byte_perm(word, 0x64, high ? 0x4342 : 0x4140), kOne, kLess1152);
}

/// Neighbouring values of a row.
template <int kCount>
struct Values {
  float at[kCount];
};

/// Those from `left` on are 0. kAligned promises that `first` is a multiple of 16 bytes, and `left` of `kCount`.
template <int kCount, bool kAligned = false>
__device__ Values<kCount> load(const float* first, int left) {
  Values<kCount> values{};
  if (kAligned ? left > 0 : left >= kCount && reinterpret_cast<uintptr_t>(first) % sizeof(float4) == 0) {
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      const float4 four = *reinterpret_cast<const float4*>(first + i);
      values.at[i] = four.x;
      values.at[i + 1] = four.y;
      values.at[i + 2] = four.z;
      values.at[i + 3] = four.w;
    }
  } else if (!kAligned) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) values.at[i] = i < left ? first[i] : 0;
  }
  return values;
}

template <int kCount>
__device__ void store(float* first, int left, const Values<kCount>& values) {
  if (left >= kCount && reinterpret_cast<uintptr_t>(first) % sizeof(float4) == 0) {
#pragma unroll
    for (int i = 0; i < kCount; i += 4) {
      *reinterpret_cast<float4*>(first + i) = {values.at[i], values.at[i + 1], values.at[i + 2], values.at[i + 3]};
    }
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < left) first[i] = values.at[i];
    }
  }
}

template <class Body>
struct Cells {
  int rows;
  int columns;
  Body body;
};

template <class Body>
__global__ void cells_kernel(const __grid_constant__ Cells<Body> cells) {
  take_turn();
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  const int column = blockIdx.y * blockDim.x + threadIdx.x;
  if (row < cells.rows && column < cells.columns) cells.body(row, column);
}

/// Calls body(row, column) on the GPU.
template <class Body>
void for_each_cell(const Stream& stream, int rows, int columns, const Body& body) {
  const int across = static_cast<int>(std::bit_ceil<unsigned>(std::min(columns, kBlockThreads)));
  const int down = kBlockThreads / across;
  launch(cells_kernel<Body>, stream, dim3(pieces(rows, down), pieces(columns, across)), dim3(across, down), 0,
         Cells<Body>{rows, columns, body});
}

template <class Value>
struct FourCells {
  DeviceRows out;
  Value value;

  __device__ void operator()(int row, int piece) const {
    Values<4> four;
#pragma unroll
    for (int i = 0; i < 4; ++i) four.at[i] = value(row, min(4 * piece + i, out.width - 1));
    store(out.row(row) + 4 * piece, out.width - 4 * piece, four);
  }
};

/// Sets each cell to value(row, column).
template <class Value>
void fill(const Stream& stream, DeviceRows out, const Value& value) {
  for_each_cell(stream, out.count, pieces(out.width, 4), FourCells<Value>{out, value});
}

template <class Value>
void fill(const Step& step, const Value& value) {
  fill(step.stream, step.out, value);
}

}  // namespace inferrel::cuda

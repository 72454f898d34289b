#pragma once

// Stands in for the header of the same name in src, and for what nvcc has built in.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "backends/cuda/runtime.h"
#include "base/half.h"
#include "threads.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are CUDA's
#undef __forceinline__
#undef __grid_constant__
#undef __launch_bounds__
#undef __shared__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static
#define __expf expf

namespace inferrel::cuda {

inline const uint3& threadIdx = emulator::place.thread;
inline const uint3& blockIdx = emulator::place.block;
inline const dim3& blockDim = emulator::place.block_size;

using std::abs;

template <class T>
T min(T a, T b) {
  return std::min(a, b);
}
template <class T>
T max(T a, T b) {
  return std::max(a, b);
}

inline void __syncthreads() { emulator::meet_block(); }
inline void __syncwarp() { emulator::meet_warp({}); }
inline void __threadfence() {}

template <class T>
T __shfl_xor_sync(unsigned /*lanes*/, T value, int distance) {
  emulator::Offer own{};
  std::memcpy(own.data(), &value, sizeof value);
  std::memcpy(&value, emulator::meet_warp(own)[emulator::place.lane ^ distance].data(), sizeof value);
  return value;
}

inline uint32_t __reduce_max_sync(unsigned /*lanes*/, uint32_t value) {
  return emulator::meet_warp({value}, [](emulator::Offers& all) { all[0] = std::ranges::max(all); })[0][0];
}
inline uint32_t __reduce_min_sync(unsigned lanes, uint32_t value) { return ~__reduce_max_sync(lanes, ~value); }
inline bool __any_sync(unsigned lanes, uint32_t value) { return __reduce_max_sync(lanes, value) != 0; }

inline int atomicAdd(int* total, int more) { return (*total += more) - more; }
inline unsigned atomicInc(unsigned* count, unsigned last) {
  const unsigned before = *count;
  *count = before >= last ? 0 : before + 1;
  return before;
}

inline float __ldcg(const float* source) { return *source; }
inline uint32_t __float_as_uint(float x) { return std::bit_cast<uint32_t>(x); }
inline float __uint_as_float(uint32_t x) { return std::bit_cast<float>(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }
inline int __ffs(uint32_t x) { return x == 0 ? 0 : std::countr_zero(x) + 1; }

[[gnu::noinline]] inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t picks) {
  const auto pick = [&](int i) { return ((uint64_t{high} << 32 | low) >> 8 * (picks >> 4 * i & 7) & 0xFF) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

using Half2 = uint32_t;

[[gnu::noinline]] inline Half2 to_half2(float low, float high) {
  return float_to_f16(low) | Half2{float_to_f16(high)} << 16;
}
[[gnu::noinline]] inline float2 to_floats(Half2 x) { return {f16_to_float(x), f16_to_float(x >> 16)}; }
inline Half2 twice(Half2 x, bool high) { return (high ? x >> 16 : x & 0xFFFF) * 0x10001; }
[[gnu::noinline]] inline Half2 times_plus(Half2 a, Half2 b, Half2 c) {
  const float2 x = to_floats(a);
  const float2 y = to_floats(b);
  const float2 z = to_floats(c);
  return to_half2(x.x * y.x + z.x, x.y * y.y + z.y);
}
inline Half2 times(Half2 a, Half2 b) { return times_plus(a, b, 0x80008000); }
inline float quick_exp2(float x) { return std::exp2(x); }

[[gnu::noinline]] inline void multiply_add(float (&sums)[4], uint2 upper, uint2 lower, uint2 other) {
  const emulator::Offer own{std::bit_cast<uint64_t>(upper), std::bit_cast<uint64_t>(lower),
                            std::bit_cast<uint64_t>(other)};
  float more[4];
  std::memcpy(more, emulator::meet_warp(own, emulator::multiply_offers)[emulator::place.lane].data(), sizeof more);
  for (int i = 0; i < 4; ++i) sums[i] += more[i];
}

inline void require_aligned(const void* address, int bytes = 0) {
  emulator::require((reinterpret_cast<uintptr_t>(address) | bytes) % 16 == 0, "a misaligned address");
}

inline uint4 load_once(const uint4* source) {
  require_aligned(source);
  return *source;
}

inline void prefetch(const void* first, int bytes) { require_aligned(first, bytes); }
inline void prefetch_line(const void* /*line*/) {}
inline void start_copy(uint4* shared, const uint4* global) { *shared = load_once(global); }
inline void finish_copies() {}
inline void await_earlier_kernels() {}
inline void admit_next_kernel() {}

template <class T>
T* shared_memory() {
  return static_cast<T*>(emulator::shared_memory());
}

template <class Arguments>
void launch(void (*kernel)(Arguments), const Stream& /*stream*/, dim3 grid, dim3 block, int shared_bytes,
            Arguments arguments) {
  emulator::queue([=] { emulator::run_grid([&] { kernel(arguments); }, grid, block, shared_bytes); });
}

}  // namespace inferrel::cuda

#pragma once

// All that only a GPU can do. tests/cuda_emulator has a second version of this file, which runs the kernels on a CPU.

#include <cuda_fp16.h>

#include <algorithm>

#include "backends/cuda/runtime.h"

namespace inferrel::cuda {

/// Two F16s.
using Half2 = uint32_t;

namespace detail {
__device__ inline __half2 as_halves(Half2 bits) { return *reinterpret_cast<const __half2*>(&bits); }
__device__ inline Half2 as_bits(__half2 halves) { return *reinterpret_cast<const Half2*>(&halves); }
}  // namespace detail

__device__ inline Half2 to_half2(float low, float high) { return detail::as_bits(__floats2half2_rn(low, high)); }
__device__ inline float2 to_floats(Half2 x) { return __half22float2(detail::as_halves(x)); }
/// One of the two, twice.
__device__ inline Half2 twice(Half2 x, bool high) {
  return detail::as_bits(high ? __high2half2(detail::as_halves(x)) : __low2half2(detail::as_halves(x)));
}
__device__ inline Half2 times(Half2 a, Half2 b) {
  return detail::as_bits(__hmul2_rn(detail::as_halves(a), detail::as_halves(b)));
}
__device__ inline Half2 times_plus(Half2 a, Half2 b, Half2 c) {
  return detail::as_bits(__hfma2(detail::as_halves(a), detail::as_halves(b), detail::as_halves(c)));
}

/// 2^x, to two units in the last place.
__device__ inline float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// The warp adds a 16 x 16 matrix times the transpose of an 8 x 16 one to `sums`. Lane 4 g + t gives four columns of
/// rows g and g + 8 of the first, and the same four of row g of the second. It gets columns 2 t and 2 t + 1 of rows g
/// and g + 8.
__device__ inline void multiply_add(float (&sums)[4], uint2 upper, uint2 lower, uint2 other) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(other.x), "r"(other.y));
}

/// For weights, which no kernel changes and which would only crowd the first-level cache.
__device__ inline uint4 load_once(const uint4* source) {
  uint4 value;
  asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
      : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
      : "l"(source));
  return value;
}

/// The warp asks for some memory to be brought to the second-level cache. Both arguments are multiples of 16.
__device__ inline void prefetch(const void* first, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x % 32 == 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#else
  for (int offset = threadIdx.x % 32 * 64; offset < bytes; offset += 32 * 64) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const char*>(first) + offset));
  }
#endif
}

/// The thread asks for one line to be brought to the first-level cache.
__device__ inline void prefetch_line(const void* line) { asm volatile("prefetch.global.L1 [%0];" ::"l"(line)); }

__device__ inline void start_copy(uint4* shared, const uint4* global) {
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(global) : "memory");
}
__device__ inline void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// A kernel may start while earlier ones run. Until it calls this, it may read only weights and the DeviceBatch.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start, once all blocks have said so or ended.
__device__ inline void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// The block's share of the memory that `launch` asked for.
template <class T>
__device__ T* shared_memory() {
  extern __shared__ uint4 memory[];
  return reinterpret_cast<T*>(memory);
}

template <class Arguments>
void launch(void (*kernel)(Arguments), const Stream& stream, dim3 grid, dim3 block, int shared_bytes,
            Arguments arguments) {
  constexpr int kUsualSharedBytes = 40 << 10;  // of 48, which include what a kernel declares
  if (shared_bytes > kUsualSharedBytes) {
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), cudaFuncAttributeMaxDynamicSharedMemorySize,
                               std::max(shared_bytes, kMostSharedBytes)),
          "asking for shared memory");
  }
  cudaLaunchAttribute attributes[2]{};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = stream.overlaps_kernels();
  // Kernels can only overlap if they agree on how much of the first-level cache is shared memory.
  attributes[1].id = cudaLaunchAttributePreferredSharedMemoryCarveout;
  attributes[1].val.sharedMemCarveout = 70;  // percent
  const cudaLaunchConfig_t config{grid, block, static_cast<size_t>(shared_bytes), stream.get(), attributes, 2};
  void* pointers[] = {&arguments};
  check(cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel), pointers), "starting a kernel");
}

}  // namespace inferrel::cuda

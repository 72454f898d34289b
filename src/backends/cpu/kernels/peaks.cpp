// Loops that do nothing but read, or multiply in registers. They show the processor's limits.

#include "backends/cpu/kernels.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/peaks.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/byte_dot-inl.h"
#include "backends/cpu/kernels/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

/// So that the optimiser neither drops nor shares any step.
template <class Vector>
HWY_INLINE void hide(Vector& vector) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(vector.raw));
#elif HWY_TARGET & HWY_ALL_NEON
  asm volatile("" : "+w"(vector.raw));
#else
  asm volatile("" : "+m"(vector));
#endif
}

int64_t read(std::span<const std::byte> bytes) {
  VU8 seen = hn::Zero(du8);
  for (const std::byte *line = bytes.data(), *end = line + bytes.size(); line != end; line += kCacheLine) {
    prefetch(line, kPrefetchBytes, kCacheLine);
    seen = hn::Or(seen, hn::LoadU(du8, reinterpret_cast<const uint8_t*>(line)));
  }
  hide(seen);
  return std::ssize(bytes);
}

/// `step` gives a sum's next value, in which each 32 bits have gained `products` products.
template <class Sum, class Left, class Right>
HWY_INLINE int64_t repeat(int products, Sum start, Left a, Right b, const auto& step) {
  constexpr int kSums = 10;
  constexpr int64_t kRepeats = 50000;
  Sum sums[kSums];
  INFERREL_UNROLLED (Sum& sum : sums) sum = start;
  for (int64_t i = 0; i < kRepeats; ++i) {
    INFERREL_UNROLLED (Sum& sum : sums) {
      hide(a);
      hide(b);
      Sum next = step(sum, a, b);
      hide(next);
      sum = next;
    }
  }
  return kRepeats * kSums * kLanes * products;
}

int64_t multiply_floats() {
  const VF32 zero = hn::Zero(df);
  return repeat(1, zero, zero, zero, [](VF32 sum, VF32 a, VF32 b) HWY_ATTR { return hn::MulAdd(a, b, sum); });
}

int64_t multiply_words() {
  constexpr bool kWinograd = HWY_TARGET == HWY_AVX2;
  return repeat(kWinograd ? 4 : 2, hn::Zero(di32), hn::Zero(di16), hn::Zero(di16),
                [](VI32 sum, VI16 a, VI16 b) HWY_ATTR {
                  return kWinograd ? add_pairs(sum, hn::Add(a, b), hn::Sub(a, b)) : add_pairs(sum, a, b);
                });
}

int64_t multiply_bytes() {
#if HWY_TARGET == HWY_AVX2
  return repeat(4, hn::Zero(di16), hn::Zero(du8), hn::Zero(di8),
                [](VI16 sum, VU8 a, VI8 b) HWY_ATTR { return hn::Add(sum, hn::SatWidenMulPairwiseAdd(di16, a, b)); });
#elif HWY_TARGET_IS_NEON
  return repeat(4, hn::Zero(di32), hn::Zero(di8), hn::Zero(di8), add_quads);
#else
  return repeat(4, hn::Zero(di32), hn::Zero(du8), hn::Zero(di8),
                [](VI32 sum, VU8 a, VI8 b) HWY_ATTR { return hn::SumOfMulQuadAccumulate(di32, a, b, sum); });
#endif
}

}  // namespace

void add_peak_kernels(Kernels& kernels) {
  kernels.read_at_peak = read;
  kernels.multiply_at_peak = {multiply_floats, multiply_words, multiply_bytes};
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

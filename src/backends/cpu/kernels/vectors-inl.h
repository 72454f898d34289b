// Vector types and loops for all kernels. Like every -inl.h file, it is read once for each instruction set.

#if defined(INFERREL_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INFERREL_VECTORS_INL_H
#undef INFERREL_VECTORS_INL_H
#else
#define INFERREL_VECTORS_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> df;
constexpr hn::ScalableTag<int32_t> di32;
constexpr hn::ScalableTag<int16_t> di16;
constexpr hn::ScalableTag<uint16_t> du16;
constexpr hn::ScalableTag<int8_t> di8;
constexpr hn::ScalableTag<uint8_t> du8;
using VF32 = hn::Vec<decltype(df)>;
using VI32 = hn::Vec<decltype(di32)>;
using VI16 = hn::Vec<decltype(di16)>;
using VI8 = hn::Vec<decltype(di8)>;
using VU8 = hn::Vec<decltype(du8)>;

constexpr int64_t kLanes = hn::MaxLanes(df);
constexpr int kPanelVectors = 2;
constexpr int64_t kPanelRows = kPanelVectors * kLanes;
constexpr int64_t kCacheLine = 64;
/// Next to no processor is left with only this, so its kernels get small tiles, which are quick to compile.
constexpr bool kLastResort = HWY_TARGET == HWY_SSE2;

/// A loop of constant length that is always unrolled, so that arrays of vectors become registers.
#ifndef INFERREL_UNROLLED
#define INFERREL_UNROLLED _Pragma("GCC unroll 64") for
#endif

/// The same where the index must be a constant expression. It is far slower to compile.
template <int Count>
HWY_INLINE void unrolled(const auto& body) {
  [&]<int... Index>(std::integer_sequence<int, Index...>)
      HWY_ATTR { (body(std::integral_constant<int, Index>{}), ...); }(std::make_integer_sequence<int, Count>{});
}

/// Calls body(first, size) on tiles that cover `rows`. The size is a constant, at most Largest.
template <int Largest>
HWY_INLINE void for_each_tile(int64_t rows, const auto& body) {
  int64_t first = 0;
  for (; first + Largest <= rows; first += Largest) body(first, std::integral_constant<int, Largest>{});
  unrolled<Largest - 1>([&](auto index) HWY_ATTR {
    if (rows - first == index + 1) body(first, std::integral_constant<int, index + 1>{});
  });
}

/// One vector's place in an array. The last may be partial: it loads zeros past the end, and stores nothing there.
template <bool Whole>
struct Lanes {
  int64_t first;
  int64_t count;

  HWY_INLINE VF32 load(const float* data) const {
    return Whole ? hn::LoadU(df, data + first) : hn::LoadN(df, data + first, count);
  }
  HWY_INLINE void store(VF32 value, float* data) const {
    Whole ? hn::StoreU(value, df, data + first) : hn::StoreN(value, df, data + first, count);
  }
  HWY_INLINE VF32 within(VF32 value) const { return Whole ? value : hn::IfThenElseZero(hn::FirstN(df, count), value); }
};

HWY_INLINE void for_each_vector(int64_t count, const auto& body) {
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) body(Lanes<true>{first, kLanes});
  if (first < count) body(Lanes<false>{first, count - first});
}

/// A vector of floats from F32, F16 or BF16.
template <class Stored>
HWY_INLINE VF32 load_floats(const Stored* data) {
  if constexpr (std::is_same_v<Stored, float>) {
    return hn::LoadU(df, data);
  } else {
    return hn::PromoteTo(df, hn::LoadU(hn::Rebind<Stored, decltype(df)>(), data));
  }
}

/// Of lanes that are not negative. As integers they keep their order, and NaN is the largest.
HWY_INLINE float largest_lane(VF32 magnitudes) {
  return hwy::BitCastScalar<float>(hn::ReduceMax(di32, hn::BitCast(di32, magnitudes)));
}

/// NaN if any value is not finite, so that scaling to a narrow type cannot hide it.
HWY_INLINE float largest_magnitude(const float* values, int64_t count) {
  VF32 largest = hn::Zero(df);
  for_each_vector(count, [&](auto lanes) HWY_ATTR {
    largest = hn::BitCast(df, hn::Max(hn::BitCast(di32, largest), hn::BitCast(di32, hn::Abs(lanes.load(values)))));
  });
  const float result = largest_lane(largest);
  return result + (result * 0.0F);
}

/// Streaming weights and keys is bound by memory, and the processor's own prefetcher stops at each page.
constexpr int64_t kPrefetchBytes = 3072;

HWY_INLINE void prefetch(const void* data, int64_t offset, int64_t bytes) {
#pragma GCC unroll 8
  for (int64_t line = 0; line < bytes; line += kCacheLine) {
    hwy::Prefetch(static_cast<const std::byte*>(data) + offset + line);
  }
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

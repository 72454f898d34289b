#pragma once

// What the AMX kernels share. Their code is compiled for x86-64 only, and runs only where `tile_kernels` says
// so.

#include <hwy/base.h>

#include "backends/cpu/tiles.h"

// GCC 12's intrinsics take a long for a register, so they do not assemble on Windows.
#define INFERREL_HAS_AMX (HWY_ARCH_X86_64 && __SIZEOF_LONG__ == 8)

#if INFERREL_HAS_AMX
#include <immintrin.h>

#include <array>

#define INFERREL_AMX_TARGET "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16,fma,bmi2,prfchw,amx-tile,amx-bf16,amx-int8"

// GCC 12 warns of the undefined vectors within its own intrinsics.
HWY_DIAGNOSTICS_OFF(disable : 4700, ignored "-Wuninitialized")
#if HWY_COMPILER_GCC_ACTUAL
HWY_DIAGNOSTICS_OFF(disable : 4701, ignored "-Wmaybe-uninitialized")
#endif

namespace inferrel::cpu::amx {

// conversion.cpp
void convert_floats(const float* x, int64_t count, std::byte* values, float* scales);
void convert_integers(const float* x, int64_t count, std::byte* values, float* scales);
void pack_floats(const TileRows& rows, int64_t width, std::byte* panel);
void pack_integers(const TileRows& rows, int64_t width, std::byte* panel);
// product.cpp
void multiply_floats(const TileTask& task, const Kernels& kernels);
void multiply_integers(const TileTask& task, const Kernels& kernels);
// attention.cpp
int64_t attention_scratch(int64_t keys, int64_t head_width);
void attend(const BlockTask& task, float* scratch);

inline constexpr int64_t kLine = 64;
inline constexpr int64_t kLanes = 16;
/// A tile is 16 lines. For each line of its rows, a panel has two tiles, in which each line holds four bytes of 16
/// rows. Scales follow the last, as [chunk][row].
inline constexpr int64_t kTileBytes = 16 * kLine;
inline constexpr int64_t kStepBytes = 2 * kTileBytes;
inline constexpr int64_t kChunkValues = 512;

template <int64_t ValueBytes>
int64_t panel_bytes(int64_t width) {
  return kTileRows * (round_up(width * ValueBytes, kLine) + ceil_div(width, kChunkValues) * 4);
}

/// Float weights meet BF16 inputs. Quantized weights meet 8-bit inputs, both with a scale for each chunk of columns.
inline constexpr TileFormat kFloats{
    2, 32, kChunkValues, 1, convert_floats, panel_bytes<2>, pack_floats, multiply_floats};
inline constexpr TileFormat kIntegers{
    1, kChunkValues, kChunkValues, 1, convert_integers, panel_bytes<1>, pack_integers, multiply_integers};

/// Eight tiles of 16 lines.
alignas(kLine) inline constexpr std::array<uint8_t, kLine> kTileShapes = [] {
  std::array<uint8_t, kLine> bytes{1};
  for (int tile = 0; tile < 8; ++tile) {
    bytes[16 + 2 * tile] = kLine;
    bytes[48 + tile] = 16;
  }
  return bytes;
}();

HWY_PUSH_ATTRIBUTES(INFERREL_AMX_TARGET)

/// The lanes that lie before `count`, of a vector that starts at `first`.
HWY_INLINE __mmask16 lanes_before(int64_t count, int64_t first) {
  return static_cast<__mmask16>((1U << HWY_MIN(HWY_MAX(count - first, 0), kLanes)) - 1);
}

/// Zeros from `count` on.
HWY_INLINE __m512 load_before(int64_t count, const float* x, int64_t first) {
  return _mm512_maskz_loadu_ps(lanes_before(count, first), x + first);
}

HWY_INLINE __m512i to_bf16(__m512 low, __m512 high) {
  return reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low));
}

// Tiles 0 to 3 hold the sums of a block: 32 rows times a panel.

HWY_INLINE void clear_sums() {
  _tile_zero(0);
  _tile_zero(1);
  _tile_zero(2);
  _tile_zero(3);
}

HWY_INLINE void store_sums(float* sums, int64_t stride) {
  _tile_stored(0, sums, 4 * stride);
  _tile_stored(1, sums + kLanes, 4 * stride);
  _tile_stored(2, sums + 16 * stride, 4 * stride);
  _tile_stored(3, sums + 16 * stride + kLanes, 4 * stride);
}

/// GCC's intrinsics do not say that tile loads read memory, so this goes between the writing and them.
HWY_INLINE void finish_writing() { asm volatile("" ::: "memory"); }

HWY_POP_ATTRIBUTES

}  // namespace inferrel::cpu::amx
#endif

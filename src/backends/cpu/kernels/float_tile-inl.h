// The inner loop of every F32 product: of float weights, of queries and keys, of scores and values.

#if defined(INFERREL_FLOAT_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INFERREL_FLOAT_TILE_INL_H
#undef INFERREL_FLOAT_TILE_INL_H
#else
#define INFERREL_FLOAT_TILE_INL_H
#endif

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

constexpr int64_t kFloatChunk = 256;
/// The distance between rows of input. The spare line keeps them out of each other's cache sets.
constexpr int64_t kFloatStride = kFloatChunk + kCacheLine / sizeof(float);
/// As many rows as leave a register for each sum.
constexpr int kFloatTile = kLastResort ? 2 : HWY_REGISTERS >= 32 ? 12 : 6;

/// sums[Tile][kPanelRows] += x[Tile][depth] times panel[depth][kPanelRows].
template <int Tile, class Stored>
HWY_NOINLINE void multiply_floats(const Stored* panel, const float* x, int64_t depth, float* sums) {
  VF32 sum[Tile * kPanelVectors];
  INFERREL_UNROLLED (int i = 0; i < Tile * kPanelVectors; ++i) sum[i] = hn::LoadU(df, sums + i * kLanes);
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; ++k) {
    const Stored* column = panel + k * kPanelRows;
    prefetch(column, kPrefetchBytes, kPanelRows * sizeof(Stored));
    VF32 weights[kPanelVectors];
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) weights[v] = load_floats(column + v * kLanes);
    INFERREL_UNROLLED (int i = 0; i < Tile * kPanelVectors; ++i) {
      sum[i] = hn::MulAdd(weights[i % kPanelVectors], hn::Set(df, x[i / kPanelVectors * kFloatStride + k]), sum[i]);
    }
  }
  INFERREL_UNROLLED (int i = 0; i < Tile * kPanelVectors; ++i) hn::StoreU(sum[i], df, sums + i * kLanes);
}

/// The same for any number of rows.
template <class Stored>
HWY_INLINE void multiply_float_rows(const Stored* panel, const float* x, int64_t depth, int64_t rows, float* sums) {
  for_each_tile<kFloatTile>(rows, [&](int64_t first, auto tile) HWY_ATTR {
    multiply_floats<tile>(panel, x + first * kFloatStride, depth, sums + first * kPanelRows);
  });
}

inline void prepare_floats(const float* row, int64_t width, std::byte* out, int64_t chunk_stride) {
  for (int64_t first = 0; first < width; first += kFloatChunk, out += chunk_stride) {
    std::memcpy(out, row + first, std::min(kFloatChunk, width - first) * sizeof(float));
  }
}

constexpr InputFormat kFloatInput{kFloatChunk, kFloatStride * sizeof(float), prepare_floats};

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// From F32 to what tiles multiply. Weights and inputs go the same way.

#include "backends/cpu/tiles/amx.h"

#if INFERREL_HAS_AMX
namespace inferrel::cpu::amx {
HWY_PUSH_ATTRIBUTES(INFERREL_AMX_TARGET)
namespace {

/// Mixes `Count` vectors, lane by lane, with a Hadamard matrix, and keeps the largest magnitude. One outlier would
/// otherwise take the whole range of its chunk. Done to both sides, it multiplies their product by Count.
template <int Count>
HWY_INLINE void spread(const float* x, int64_t count, float* out, __m512i& largest) {
  // Without these, inputs that are all positive would pile up in the first vector. Each pattern has a flat spectrum.
  constexpr uint32_t kNegated = Count == 16 ? 0x7888 : 0x8;
  __m512 v[Count];
#pragma GCC unroll 16
  for (int i = 0; i < Count; ++i) {
    v[i] = Count == 16 ? _mm512_loadu_ps(x + i * kLanes) : load_before(count, x, i * kLanes);
    if (kNegated >> i & 1) v[i] = -v[i];
    if (Count == 4) v[i] += v[i];  // so that all columns end on one scale
  }
#pragma GCC unroll 4
  for (int gap = 1; gap < Count; gap *= 2) {
#pragma GCC unroll 16
    for (int i = 0; i < Count; ++i) {
      if (i & gap) continue;
      const __m512 difference = v[i] - v[i + gap];
      v[i] += v[i + gap];
      v[i + gap] = difference;
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < Count; ++i) {
    _mm512_store_ps(out + i * kLanes, v[i]);
    // As integers, magnitudes keep their order and NaN is the largest.
    largest = _mm512_max_epi32(largest, _mm512_castps_si512(_mm512_abs_ps(v[i])));
  }
}

float convert_chunk(const float* x, int64_t count, std::byte* out) {
  alignas(kLine) float mixed[kChunkValues];
  __m512i bits = _mm512_setzero_si512();
  int64_t done = 0;
  for (; done + 16 * kLanes <= count; done += 16 * kLanes) spread<16>(x + done, 0, mixed + done, bits);
  for (; done < count; done += 4 * kLanes) spread<4>(x + done, count - done, mixed + done, bits);
  const auto largest = hwy::BitCastScalar<float>(_mm512_reduce_max_epi32(bits));
  const __m512 factor = _mm512_set1_ps(largest > 1e-30F ? 127 / largest : 0);
  for (int64_t first = 0; first < done; first += kLine) {
    __m512i codes[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) codes[i] = _mm512_cvtps_epi32(_mm512_load_ps(mixed + first + i * kLanes) * factor);
    // This reorders a line's columns, alike on both sides.
    _mm512_storeu_si512(out + first, _mm512_packs_epi16(_mm512_packs_epi32(codes[0], codes[1]),
                                                        _mm512_packs_epi32(codes[2], codes[3])));
  }
  // Each side takes back the root of what spreading adds.
  return largest / (127 * 4);
}

/// Transposes 16 lines, as 16 items of four bytes each.
void make_tile(const std::byte* rows, int64_t stride, std::byte* tile) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
  __m512i lines[5][16];
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) lines[0][i] = _mm512_loadu_si512(rows + i * stride);
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i)
      lines[round + 1][i] = _mm512_permutex2var_epi32(lines[round][i / 2], i % 2 ? high : low, lines[round][8 + i / 2]);
  }
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) _mm512_storeu_si512(tile + i * kLine, lines[4][i]);
}

void make_tiles(const TileRows& rows, int64_t lines, std::byte* panel) {
  for (int64_t tile = 0; tile < 2 * lines; ++tile)
    make_tile(rows.values + tile % 2 * 16 * rows.stride + tile / 2 * kLine, rows.stride, panel + tile * kTileBytes);
}

}  // namespace

void convert_floats(const float* x, int64_t count, std::byte* values, float* /*scales*/) {
  int64_t first = 0;
  for (; first + 2 * kLanes <= count; first += 2 * kLanes)
    _mm512_storeu_si512(values + 2 * first, to_bf16(_mm512_loadu_ps(x + first), _mm512_loadu_ps(x + first + kLanes)));
  if (first < count)
    _mm512_storeu_si512(values + 2 * first,
                        to_bf16(load_before(count, x, first), load_before(count, x, first + kLanes)));
}

void convert_integers(const float* x, int64_t count, std::byte* values, float* scales) {
  for (int64_t first = 0; first < count; first += kChunkValues)
    *scales++ = convert_chunk(x + first, HWY_MIN(kChunkValues, count - first), values + first);
}

void pack_floats(const TileRows& rows, int64_t width, std::byte* panel) {
  make_tiles(rows, kFloats.lines(width), panel);
}

void pack_integers(const TileRows& rows, int64_t width, std::byte* panel) {
  make_tiles(rows, kIntegers.lines(width), panel);
  auto* scales = reinterpret_cast<float*>(panel + kIntegers.lines(width) * kStepBytes);
  for (int64_t chunk = 0; chunk < rows.scale_count; ++chunk) {
    for (int64_t row = 0; row < kTileRows; ++row) *scales++ = rows.scales[row * rows.scale_count + chunk];
  }
}

HWY_POP_ATTRIBUTES
}  // namespace inferrel::cpu::amx
#endif

#pragma once

// How F16 keys and values lie in a page: in units of 32 positions, in the order in which tensor cores take them, so
// that a warp reads them straight into its registers. A unit has its keys, then its values, and then for each of those
// the power of two that it was divided by, which is 0 unless F16 would have overflowed.

#include "backends/cuda/kernels/attention.cuh"

namespace inferrel::cuda {

inline constexpr int kUnitKeys = 32;

struct UnitLayout {
  int key_steps;    ///< Runs of 32 columns.
  int value_tiles;  ///< Runs of 8.

  constexpr UnitLayout(int key_width, int value_width)
      : key_steps(pieces(key_width, 32)), value_tiles(pieces(value_width, 8)) {}

  // In pieces of 16 bytes:
  constexpr int values_offset() const { return key_steps * kUnitKeys * 4; }
  constexpr int exponents_offset() const { return values_offset() + value_tiles * kLanes; }
  constexpr int unit_pieces() const { return exponents_offset() + 4; }

  __device__ uint4* unit(const Attending& a, const Attended& sequence, int position, int kv_head) const {
    return reinterpret_cast<uint4*>(a.page(sequence, position, kv_head)) +
           position % kPagePositions / kUnitKeys * unit_pieces();
  }
};

/// The warp rounds a head, and calls write(first, four F16s) up to `width`. Gives the power of two that it divided by.
template <class Write>
__device__ int round_head(const Head& head, int width, const Write& write) {
  const int own = 4 * own_lane();
  const Values<4> leading = head.four(own);
  float largest = largest_magnitude(leading);
#pragma unroll 1
  for (int first = own + 4 * kLanes; first < width; first += 4 * kLanes)
    largest = largest_magnitude(head.four(first), largest);
  const int exponent = max(exponent_to_fit(largest), 0);
  const float factor = power_of_two(-exponent);
#pragma unroll 1
  for (int first = own; first < width; first += 4 * kLanes) {
    const Values<4> four = first == own ? leading : head.four(first);
    write(first, uint2{to_half2(four.at[0] * factor, four.at[1] * factor),
                       to_half2(four.at[2] * factor, four.at[3] * factor)});
  }
  return exponent;
}

/// The warp stores one row's key, or its value.
__device__ inline void store_head(const Attending& a, const UnitLayout& layout, const Attended& sequence, int row,
                                  int kv_head, bool is_value) {
  const int position = sequence.position + row - sequence.first_row;
  uint4* const unit = layout.unit(a, sequence, position, kv_head);
  const int index = position % kUnitKeys;
  // Lane 4 g + t gets the scores of keys 2 t and 2 t + 1 of each eight. It wants their values and exponents together.
  const int t = index % 8 / 2;
  const int place = index / 8 * 2 + index % 2;
  const Head head(is_value ? a.values : a.keys, row, kv_head);
  const auto write_value = [&](int first, uint2 halves) {
    auto* const out = reinterpret_cast<uint16_t*>(unit + layout.values_offset() + first * 4 + t) + place;
    constexpr int kColumnHalves = 4 * 8;
    out[0] = halves.x;
    out[kColumnHalves] = halves.x >> 16;
    out[2 * kColumnHalves] = halves.y;
    out[3 * kColumnHalves] = halves.y >> 16;
  };
  const auto write_key = [&](int first, uint2 halves) {
    reinterpret_cast<uint2*>(unit + (first / 32 * kUnitKeys + index) * 4)[first % 32 / 4] = halves;
  };
  const int exponent =
      round_head(head, is_value ? 8 * layout.value_tiles : 32 * layout.key_steps,
                 [&](int first, uint2 halves) { is_value ? write_value(first, halves) : write_key(first, halves); });
  if (own_lane() == 0)
    reinterpret_cast<uint8_t*>(unit + layout.exponents_offset() + t)[(is_value ? 8 : 0) + place] = exponent;
}

}  // namespace inferrel::cuda

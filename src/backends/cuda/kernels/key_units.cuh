#pragma once

// How rounded keys and values lie in a page: in units of 32 positions, in the order in which tensor cores take them, so
// that a warp reads them straight into its registers. A unit has its keys, then its values, and then for each of those
// the power of two that it was divided by, which is 0 unless F16 would have overflowed.
//
// Both come in steps of 32 columns. In Q8_0 a step has a byte in place of each F16, and then each position's scale.

#include "backends/cuda/kernels/attention.cuh"

namespace inferrel::cuda {

inline constexpr int kUnitKeys = 32;

// In pieces of 16 bytes:
inline constexpr int kHalfStep = 4 * kLanes;
inline constexpr int kStepCodes = 2 * kLanes;
inline constexpr int kByteStep = kStepCodes + 4;

struct UnitLayout {
  int key_steps;
  int value_steps;
  int key_step_pieces;
  int value_step_pieces;

  constexpr UnitLayout(const Heads& keys, const Heads& values)
      : key_steps(pieces(keys.width, 32)),
        value_steps(pieces(values.width, 32)),
        key_step_pieces(keys.in_bytes ? +kByteStep : +kHalfStep),
        value_step_pieces(values.in_bytes ? +kByteStep : +kHalfStep) {}

  constexpr int values_offset() const { return key_steps * key_step_pieces; }
  constexpr int exponents_offset() const { return values_offset() + value_steps * value_step_pieces; }
  constexpr int unit_pieces() const { return exponents_offset() + 4; }

  __device__ uint4* unit(const Attending& a, const Attended& sequence, int position, int kv_head) const {
    return reinterpret_cast<uint4*>(a.page(sequence, position, kv_head)) +
           position % kPagePositions / kUnitKeys * unit_pieces();
  }
};

__device__ inline uint2 to_halves(const Values<4>& four) {
  return {to_half2(four.at[0], four.at[1]), to_half2(four.at[2], four.at[3])};
}

/// The warp brings a head within F16's range, and calls write(first, four values) for each of `steps` steps. Gives the
/// power of two that it divided by. For lanes past the last step, `first` is negative.
template <class Write>
__device__ int fit_head(const Head& head, int steps, const Write& write) {
  const int width = 32 * steps;
  const int own = 4 * own_lane();
  const Values<4> leading = head.four(own);
  float largest = largest_magnitude(leading);
#pragma unroll 1
  for (int first = own + 4 * kLanes; first < width; first += 4 * kLanes)
    largest = largest_magnitude(head.four(first), largest);
  const int exponent = max(exponent_to_fit(largest), 0);
  const float factor = power_of_two(-exponent);
#pragma unroll 1
  for (int first = own; first - own < width; first += 4 * kLanes) {
    Values<4> four = first == own ? leading : head.four(first);
#pragma unroll
    for (float& value : four.at) value *= factor;
    write(first < width ? first : -1, four);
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
  const bool in_bytes = is_value ? a.values.in_bytes : a.keys.in_bytes;
  const int exponent =
      fit_head(head, is_value ? layout.value_steps : layout.key_steps, [&](int first, const Values<4>& four) {
        const int column = first % 32;
        uint4* const step =
            unit + (is_value ? layout.values_offset() : 0) + first / 32 * (in_bytes ? +kByteStep : +kHalfStep);
        // A key's columns are neighbours, and a value's are a column of all the positions apart.
        const int element = is_value ? (column * 4 + t) * 8 + place : index * 32 + column;
        const int apart = is_value ? kUnitKeys : 1;
        if (in_bytes) {
          const float scale = lane_max<8>(largest_magnitude(four)) / 127;
          const float sum = lane_sum<8>(four.at[0] + four.at[1] + four.at[2] + four.at[3]);
          if (first < 0) return;
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const int code = scale > 0 ? static_cast<int>(rintf(four.at[i] / scale)) : 0;
            reinterpret_cast<uint8_t*>(step)[element + i * apart] = 128 + code;
          }
          // A NaN has no code, so it goes into the scale.
          if (column == 0)
            reinterpret_cast<uint16_t*>(step + kStepCodes)[is_value ? t * 8 + place : index % 8 * 4 + index / 8] =
                to_half2(fmaf(sum, 0, scale), 0);
        } else if (first >= 0) {
          const uint2 halves = to_halves(four);
          auto* const out = reinterpret_cast<uint16_t*>(step) + element;
          if (!is_value) {
            *reinterpret_cast<uint2*>(out) = halves;
            return;
          }
          out[0] = halves.x;
          out[apart] = halves.x >> 16;
          out[2 * apart] = halves.y;
          out[3 * apart] = halves.y >> 16;
        }
      });
  if (own_lane() == 0)
    reinterpret_cast<uint8_t*>(unit + layout.exponents_offset() + t)[(is_value ? 8 : 0) + place] = exponent;
}

}  // namespace inferrel::cuda

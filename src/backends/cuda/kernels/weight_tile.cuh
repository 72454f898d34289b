#pragma once

// The one decoder of packed weights: from a tile's bits to the F16s that tensor cores take.

#include <utility>

#include "backends/cuda/kernels/cells.cuh"

namespace inferrel::cuda {

template <int kCount>
struct alignas(4 * kCount) Words {
  uint32_t at[kCount];
};

/// A lane's share of a tile, in the format kWeightFormats.all[kFormat].
template <int kFormat>
class WeightTile {
  static constexpr WeightFormat kOwn = kWeightFormats.all[kFormat];
  static constexpr int kBits = kOwn.bits;
  static constexpr int kLow = kOwn.low_bits();
  static constexpr int kHigh = kOwn.high_bits();
  static constexpr int kGroup = kOwn.group;
  static constexpr int kZero = kOwn.zero;
  static constexpr bool kFloat = kOwn.is_float();
  static constexpr bool kTwoLevel = kOwn.two_level;
  static constexpr bool kHasMin = kOwn.has_min;
  static constexpr bool kHasTable = kOwn.has_table;
  static constexpr int kKinds = kOwn.kinds_of_scale();
  static constexpr int kScaleWords = kOwn.scale_words();
  static constexpr int kScalesOffset = kOwn.scales_offset();
  static constexpr int kRowScalesOffset = kOwn.row_scales_offset();
  using Scales = Words<kFloat ? 1 : kScaleWords * kKinds>;

 public:
  static constexpr int kTerms = kOwn.terms();
  static constexpr int kBytes = kOwn.tile_bytes();

  __device__ WeightTile(const std::byte* tile, int lane) : pieces_(reinterpret_cast<const uint4*>(tile) + lane) {
    // Floats would not fit in registers all at once, so they are read as they are used.
    if constexpr (!kFloat) {
      scales_ = reinterpret_cast<const Scales*>(tile + kScalesOffset)[lane];
      if constexpr (kTwoLevel) row_scales_ = reinterpret_cast<const Words<kKinds>*>(tile + kRowScalesOffset)[lane / 4];
#pragma unroll
      for (int i = 0; i < kBits; ++i) {
        const uint4 piece = load_once(pieces_ + i * kLanes);
        codes_[4 * i] = piece.x;
        codes_[4 * i + 1] = piece.y;
        codes_[4 * i + 2] = piece.z;
        codes_[4 * i + 3] = piece.w;
      }
    }
  }

  /// Of the lane's upper or lower row. The arguments must be known when compiling.
  __device__ __forceinline__ Octet octet(const DeviceMatrix& matrix, int lower, int index, int term = 0) const {
    if constexpr (kFloat) {
      return load_once(pieces_ + ((index * 2 + lower) * kTerms + term) * kLanes);
    } else {
      const int group = index * 8 / kGroup;
      const Half2 steps = scale(0, group);
      // As the bits of a subnormal F16, 1 << n is 2^(n - 24).
      const Half2 offsets =
          kHasMin ? times(scale(kKinds - 1, group), negative(1 << -kMinExponent)) : times(steps, negative(kZero));
      const Half2 step = twice(steps, lower);
      const Half2 offset = twice(offsets, lower);
      const uint32_t* row = codes_ + lower * 2 * kBits;
      if constexpr (kBits > 4 || kHasTable) {
        const uint2 bytes = code_bytes(matrix, row, index);
        return {times_plus(__byte_perm(bytes.x, 0, 0x4140), step, offset),
                times_plus(__byte_perm(bytes.x, 0, 0x4342), step, offset),
                times_plus(__byte_perm(bytes.y, 0, 0x4140), step, offset),
                times_plus(__byte_perm(bytes.y, 0, 0x4342), step, offset)};
      } else {
        constexpr Half2 kSixteenth = 0x2C002C00;
        const Half2 fine = twice(times(steps, kSixteenth), lower);
        const uint32_t codes = nibbles(row, index);
        return {times_plus(codes & 0x000F000F, step, offset), times_plus(codes & 0x00F000F0, fine, offset),
                times_plus(codes >> 8 & 0x000F000F, step, offset), times_plus(codes >> 8 & 0x00F000F0, fine, offset)};
      }
    }
  }

 private:
  __device__ static constexpr Half2 negative(uint32_t bits) { return (0x8000 | bits) * 0x10001; }

  /// A group's scales (kind 0) or minimums, for both rows.
  __device__ Half2 scale(int kind, int group) const {
    if constexpr (kTwoLevel) {
      return times(signed_bytes(scales_.at[kind * kScaleWords + group / 2], group % 2), row_scales_.at[kind]);
    } else {
      return scales_.at[kind * kScaleWords + group];
    }
  }

  template <int kWidth>
  __device__ static uint32_t fields(const uint32_t* plane, int index) {
    return plane[index * kWidth / 4] >> index * kWidth % 4 & 0x11111111U * ((1 << kWidth) - 1);
  }

  __device__ static uint32_t nibbles(const uint32_t* row, int index) {
    if constexpr (kHigh == 0) {
      return fields<kLow>(row, index);
    } else {
      return fields<kLow>(row, index) | fields<kHigh>(row + 2 * kLow, index) << kLow;
    }
  }

  __device__ static uint2 code_bytes(const DeviceMatrix& matrix, const uint32_t* row, int index) {
    if constexpr (kBits == 8) {
      return {row[2 * index], row[2 * index + 1]};
    } else if constexpr (kHasTable) {
      const auto look_up = [&](uint32_t codes) {
        // A permutation picks among eight bytes, so sixteen take two, and a third to choose between those.
        const uint32_t early = __byte_perm(matrix.table[0], matrix.table[1], codes & 0x7777);
        if (kBits < 4) return early;
        const uint32_t late = __byte_perm(matrix.table[2], matrix.table[3], codes & 0x7777);
        return __byte_perm(early, late, 0x3210 | (codes >> 1 & 0x4444));
      };
      const uint32_t codes = nibbles(row, index);
      return {look_up(codes), look_up(codes >> 16)};
    } else {
      constexpr uint32_t kHighMask = 0x10101010 * ((1 << kHigh) - 1);
      const uint32_t high = row[2 * kLow + index * kHigh / 4];
      const int shift = index * kHigh % 4;
      return {(row[index] & 0x0F0F0F0F) | (high << (4 - shift) & kHighMask),
              (row[index] >> 4 & 0x0F0F0F0F) | (high >> shift & kHighMask)};
    }
  }

  const uint4* pieces_;
  uint32_t codes_[kFloat ? 1 : 4 * kBits];
  Scales scales_;
  Words<kKinds> row_scales_;
};

template <class Body, int... kFormats>
__device__ __forceinline__ void with_tile_among(int format, const Body& body,
                                                std::integer_sequence<int, kFormats...> /*formats*/) {
  static_cast<void>(((format == kFormats && (body(std::type_identity<WeightTile<kFormats>>{}), true)) || ...));
}

/// Calls body(std::type_identity of the format's WeightTile).
template <class Body>
__device__ __forceinline__ void with_tile(int format, const Body& body) {
  with_tile_among(format, body, std::make_integer_sequence<int, kWeightFormats.count>{});
}

}  // namespace inferrel::cuda

#pragma once

// Where each quantized type keeps its bits in a file. One description drives both unpacking and packing.
// The rest of the engine reaches these through TypeInfo.

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/tensor_type.h"

namespace inferrel::block_format {

static_assert(std::endian::native == std::endian::little, "model files are read without swapping bytes");

/// Some bits of every code. Its bytes come in runs, and field f of a run's byte i belongs to the run's code
/// f * run + i.
struct Plane {
  int offset = 0;
  int bits = 0;  ///< Of a field. 0: the type has no such plane.
  int run = 0;
};

/// Byte offsets within a block. BlockLayout says which of them a type has.
struct Format {
  int bytes;
  int scale = 0;
  int min = 0;
  int sub_scales = 0;
  Plane low{};
  Plane high{};
};

constexpr Format format_of(TensorType type) {
  switch (type) {
    case TensorType::q4_0: return {.bytes = 18, .low = {2, 4, 16}};
    case TensorType::q4_1: return {.bytes = 20, .min = 2, .low = {4, 4, 16}};
    case TensorType::q5_0: return {.bytes = 22, .low = {6, 4, 16}, .high = {2, 1, 1}};
    case TensorType::q5_1: return {.bytes = 24, .min = 2, .low = {8, 4, 16}, .high = {4, 1, 1}};
    case TensorType::q8_0: return {.bytes = 34, .low = {2, 8, 16}};
    case TensorType::q4_k: return {.bytes = 144, .min = 2, .sub_scales = 4, .low = {16, 4, 32}};
    case TensorType::q5_k: return {.bytes = 176, .min = 2, .sub_scales = 4, .low = {48, 4, 32}, .high = {16, 1, 32}};
    case TensorType::q6_k:
      return {.bytes = 210, .scale = 208, .sub_scales = 192, .low = {0, 4, 64}, .high = {128, 2, 32}};
    default: return {.bytes = 0};
  }
}

/// Sixteen bytes, as one register of any processor's base instruction set.
using Bytes = uint8_t __attribute__((vector_size(16)));
constexpr int kLanes = sizeof(Bytes);

template <class T>
T load(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof(T));
  return value;
}

template <class T>
void store(void* target, T value) {
  std::memcpy(target, &value, sizeof(T));
}

template <Plane kPlane>
constexpr uint8_t kFieldMask = (1 << kPlane.bits) - 1;

struct Place {
  int byte;
  int shift;
};

constexpr Place place_of(Plane plane, int code) {
  const int codes_per_run = plane.run * 8 / plane.bits;
  return {plane.offset + code / codes_per_run * plane.run + code % plane.run,
          code % codes_per_run / plane.run * plane.bits};
}

/// The plane's fields of the kLanes codes from `first` on.
template <Plane kPlane>
[[gnu::always_inline]] inline Bytes read_fields(const std::byte* block, int first) {
  const Place place = place_of(kPlane, first);
  if constexpr (kPlane.run >= kLanes) {
    return (load<Bytes>(block + place.byte) >> place.shift) & kFieldMask<kPlane>;
  } else {
    // A plain bit string: each of two bytes is copied to eight lanes, and each lane tests its own bit.
    static_assert(kPlane.bits == 1 && kPlane.run == 1);
    using Halves = uint64_t __attribute__((vector_size(16)));
    const auto repeat = [&](int i) { return std::to_integer<uint64_t>(block[place.byte + i]) * 0x0101010101010101; };
    return std::bit_cast<Bytes>(std::bit_cast<Bytes>(Halves{repeat(0), repeat(1)} & 0x8040201008040201) != 0) & 1;
  }
}

/// The reverse of read_fields, into a block that started as zeros. Higher bits of `fields` are ignored.
template <Plane kPlane>
[[gnu::always_inline]] inline void write_fields(std::byte* block, int first, Bytes fields) {
  fields &= kFieldMask<kPlane>;
  const Place place = place_of(kPlane, first);
  if constexpr (kPlane.run >= kLanes) {
    store(block + place.byte, load<Bytes>(block + place.byte) | fields << place.shift);
  } else {
    uint16_t bits = 0;
    for (int lane = 0; lane < kLanes; ++lane) bits |= fields[lane] << lane;
    store(block + place.byte, bits);
  }
}

// Eight 6-bit sub-scales and eight sub-mins share three words. The first four of each fill the low six bits of the
// bytes of words 0 and 1. The last four keep their high two bits above those, and their low four bits in word 2.
constexpr uint32_t kEachByte = 0x01010101;

inline void unpack_six_bit_scales(const std::byte* data, Block& block) {
  const auto nibbles = load<uint32_t>(data + 8);
  const auto eight = [](uint32_t word, uint32_t low) {
    return (word & 0x3F * kEachByte) | uint64_t{(low & 0x0F * kEachByte) | (word >> 2 & 0x30 * kEachByte)} << 32;
  };
  store(block.sub_scales.data(), eight(load<uint32_t>(data), nibbles));
  store(block.sub_mins.data(), eight(load<uint32_t>(data + 4), nibbles >> 4));
}

inline void pack_six_bit_scales(const Block& block, std::byte* data) {
  const auto scales = load<std::array<uint32_t, 2>>(block.sub_scales.data());
  const auto mins = load<std::array<uint32_t, 2>>(block.sub_mins.data());
  store(data, scales[0] | (scales[1] & 0x30 * kEachByte) << 2);
  store(data + 4, mins[0] | (mins[1] & 0x30 * kEachByte) << 2);
  store(data + 8, (scales[1] & 0x0F * kEachByte) | (mins[1] & 0x0F * kEachByte) << 4);
}

/// The two conversions for entry kIndex of kQuantizedTypes.
template <size_t kIndex>
struct Codec {
  static constexpr BlockLayout kLayout = kQuantizedTypes[kIndex].layout;
  static constexpr Format kFormat = format_of(kQuantizedTypes[kIndex].type);
  /// Codes that fill a byte are stored in two's complement.
  static constexpr uint8_t kCodeFlip = kLayout.bits == 8 ? 0x80 : 0;
  /// Types without sub-mins add their minimum, where Block subtracts it.
  static constexpr uint16_t kMinFlip = kLayout.sub_scale_bits == 0 ? 0x8000 : 0;

  static void unpack(const std::byte* data, Block& block) {
    block.scale = load<uint16_t>(data + kFormat.scale);
    if constexpr (kLayout.has_min) block.min = load<uint16_t>(data + kFormat.min) ^ kMinFlip;
    if constexpr (kLayout.sub_scale_bits == 6) unpack_six_bit_scales(data + kFormat.sub_scales, block);
    if constexpr (kLayout.sub_scale_bits == 8) store(&block.sub_scales, load<Bytes>(data + kFormat.sub_scales));
#pragma GCC unroll 16
    for (int first = 0; first < kLayout.values; first += kLanes) {
      Bytes codes = read_fields<kFormat.low>(data, first) ^ kCodeFlip;
      if constexpr (kFormat.high.bits > 0) codes |= read_fields<kFormat.high>(data, first) << kFormat.low.bits;
      store(&block.codes[first], codes);
    }
  }

  static void pack(const Block& block, std::byte* data) {
    std::fill_n(data, kFormat.bytes, std::byte{});
    store(data + kFormat.scale, block.scale);
    if constexpr (kLayout.has_min) store<uint16_t>(data + kFormat.min, block.min ^ kMinFlip);
    if constexpr (kLayout.sub_scale_bits == 6) pack_six_bit_scales(block, data + kFormat.sub_scales);
    if constexpr (kLayout.sub_scale_bits == 8) store(data + kFormat.sub_scales, block.sub_scales);
#pragma GCC unroll 16
    for (int first = 0; first < kLayout.values; first += kLanes) {
      const Bytes codes = load<Bytes>(&block.codes[first]) ^ kCodeFlip;
      write_fields<kFormat.low>(data, first, codes);
      if constexpr (kFormat.high.bits > 0) write_fields<kFormat.high>(data, first, codes >> kFormat.low.bits);
    }
  }
};

}  // namespace inferrel::block_format

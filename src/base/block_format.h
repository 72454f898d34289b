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

/// Numbers that are too few to be worth a vector: scales, indices and signs. Offsets are in bits, and field i is at
/// first + i % run * step + i / run * run_step.
struct Fields {
  int first = 0;
  int bits = 0;  ///< 0: the type has no such fields.
  int step = bits;
  int run = 256;
  int run_step = 0;

  constexpr int offset(int i) const { return first + i % run * step + i / run * run_step; }
};

/// Numbers whose high bits, if they have any, lie apart from the low ones.
struct SplitFields {
  Fields low{};
  Fields high{};
};

/// The offset in bits of a byte.
constexpr int at(int byte) { return 8 * byte; }

/// The parts of a block. BlockLayout says which of them a type has.
struct Format {
  int bytes;
  Fields scale{0, 16};     ///< F16 in fields of fewer bits takes several, the lowest first.
  int min = 0;             ///< In bytes.
  int six_bit_scales = 0;  ///< In bytes. Set where sub-scales and sub-mins are interwoven, as described below.
  SplitFields sub_scales{};
  Fields sub_mins{};
  Plane low{};
  Plane high{};
  SplitFields indices{};
  Fields signs{};  ///< Each is for eight codes, or for 32 if those share one.
};

constexpr Format format_of(TensorType type) {
  using enum TensorType;
  switch (type) {
    case q4_0: return {.bytes = 18, .low = {2, 4, 16}};
    case q4_1: return {.bytes = 20, .min = 2, .low = {4, 4, 16}};
    case q5_0: return {.bytes = 22, .low = {6, 4, 16}, .high = {2, 1, 1}};
    case q5_1: return {.bytes = 24, .min = 2, .low = {8, 4, 16}, .high = {4, 1, 1}};
    case q8_0: return {.bytes = 34, .low = {2, 8, 16}};
    case q2_k:
      return {.bytes = 84,
              .scale = {at(80), 16},
              .min = 82,
              .sub_scales = {{0, 4, 8}},
              .sub_mins = {4, 4, 8},
              .low = {16, 2, 32}};
    case q3_k:
      return {.bytes = 110,
              .scale = {at(108), 16},
              .sub_scales = {{at(96), 4, 8, 8, 4}, {at(104), 2, 8, 4, 2}},
              .low = {32, 2, 32},
              .high = {0, 1, 32}};
    case q4_k: return {.bytes = 144, .min = 2, .six_bit_scales = 4, .low = {16, 4, 32}};
    case q5_k: return {.bytes = 176, .min = 2, .six_bit_scales = 4, .low = {48, 4, 32}, .high = {16, 1, 32}};
    case q6_k:
      return {
          .bytes = 210, .scale = {at(208), 16}, .sub_scales = {{at(192), 8}}, .low = {0, 4, 64}, .high = {128, 2, 32}};
    case q1_0: return {.bytes = 18, .low = {2, 1, 1}};
    case q2_0: return {.bytes = 18, .low = {2, 2, 1}};
    case tq1_0: return {.bytes = 54, .scale = {at(52), 16}};
    case tq2_0: return {.bytes = 66, .scale = {at(64), 16}, .low = {0, 2, 32}};
    case mxfp4: return {.bytes = 17, .scale = {0, 8}, .low = {1, 4, 16}};
    case nvfp4: return {.bytes = 36, .scale = {}, .sub_scales = {{0, 8}}, .low = {4, 4, 8}};
    case iq4_nl: return {.bytes = 18, .low = {2, 4, 16}};
    case iq4_xs: return {.bytes = 136, .sub_scales = {{at(4), 4}, {at(2), 2}}, .low = {8, 4, 16}};
    case iq1_s:
      return {.bytes = 50,
              .sub_scales = {{at(34) + 12, 3, 16}},
              .indices = {{at(2), 8}, {at(34), 3, 3, 4, 16}},
              .signs = {at(34) + 15, 1, 16}};
    case iq1_m:
      return {.bytes = 56,
              .scale = {at(48) + 12, 4, 16},
              .sub_scales = {{at(48), 3, 3, 4, 16}},
              .indices = {{0, 8}, {at(32), 3, 4}},
              .signs = {at(32) + 3, 1, 4}};
    case iq2_xxs:
      return {.bytes = 66,
              .sub_scales = {{at(6) + 28, 4, 64}},
              .indices = {{at(2), 8, 8, 4, 64}},
              .signs = {at(6), 7, 7, 4, 64}};
    case iq2_xs:
      return {.bytes = 74, .sub_scales = {{at(66), 4}}, .indices = {{at(2), 9, 16}}, .signs = {at(2) + 9, 7, 16}};
    case iq2_s:
      return {.bytes = 82, .sub_scales = {{at(74), 4}}, .indices = {{at(2), 8}, {at(66), 2}}, .signs = {at(34), 8}};
    case iq3_xxs:
      return {
          .bytes = 98, .sub_scales = {{at(66) + 28, 4, 32}}, .indices = {{at(2), 8}}, .signs = {at(66), 7, 7, 4, 32}};
    case iq3_s:
      return {.bytes = 110, .sub_scales = {{at(106), 4}}, .indices = {{at(2), 8}, {at(66), 1}}, .signs = {at(74), 8}};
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
  using Halves = uint64_t __attribute__((vector_size(16)));
  const Place place = place_of(kPlane, first);
  const std::byte* source = block + place.byte;
  if constexpr (kPlane.run >= kLanes) {
    return (load<Bytes>(source) >> place.shift) & kFieldMask<kPlane>;
  } else if constexpr (kPlane.run == 8) {
    static_assert(kPlane.bits == 4);
    return std::bit_cast<Bytes>(Halves{load<uint64_t>(source), load<uint64_t>(source) >> 4}) & kFieldMask<kPlane>;
  } else if constexpr (kPlane.bits == 2) {
    // A plain bit string: each step cuts the strings of eight codes in two, and moves the upper parts to their bytes.
    static_assert(kPlane.run == 1);
    Halves fields = {load<uint16_t>(source), load<uint16_t>(source + 2)};
    fields = (fields | fields << 24) & 0x000000FF000000FF;
    fields = (fields | fields << 12) & 0x000F000F000F000F;
    return std::bit_cast<Bytes>(fields | fields << 6) & kFieldMask<kPlane>;
  } else {
    // A plain bit string: each of two bytes is copied to eight lanes, and each lane tests its own bit.
    static_assert(kPlane.bits == 1 && kPlane.run == 1);
    const auto repeat = [&](int i) { return std::to_integer<uint64_t>(source[i]) * 0x0101010101010101; };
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
    static_assert(kPlane.bits == 1 && kPlane.run == 1);
    uint16_t bits = 0;
    for (int lane = 0; lane < kLanes; ++lane) bits |= fields[lane] << lane;
    store(block + place.byte, bits);
  }
}

template <Fields kFields>
[[gnu::always_inline]] inline uint32_t read_field(const std::byte* block, int i) {
  if constexpr (kFields.bits == 0) return 0;
  const unsigned offset = kFields.offset(i);
  const std::byte* source = block + offset / 8;
  const uint32_t bits = offset % 8 + kFields.bits > 8 ? load<uint16_t>(source) : load<uint8_t>(source);
  return bits >> offset % 8 & ((1U << kFields.bits) - 1);
}

template <SplitFields kFields>
[[gnu::always_inline]] inline uint32_t read_split_field(const std::byte* block, int i) {
  return read_field<kFields.low>(block, i) | read_field<kFields.high>(block, i) << kFields.low.bits;
}

/// Into a block that started as zeros. Higher bits of `value` are ignored.
template <Fields kFields>
[[gnu::always_inline]] inline void write_field(std::byte* block, int i, uint32_t value) {
  const unsigned offset = kFields.offset(i);
  const uint32_t bits = (value & ((1U << kFields.bits) - 1)) << offset % 8;
  block[offset / 8] |= static_cast<std::byte>(bits);
  if (offset % 8 + kFields.bits > 8) block[offset / 8 + 1] |= static_cast<std::byte>(bits >> 8);
}

/// A byte is a fraction of 256, whose digits in base three are codes. Digit d of the run's byte i is code d * kRun + i.
template <int kRun, int kDigits>
void unpack_ternary_run(const std::byte* data, uint8_t* codes) {
  auto fractions = load<std::array<uint8_t, kRun>>(data);
  for (int digit = 0; digit < kDigits; ++digit) {
    for (int i = 0; i < kRun; ++i) {
      codes[digit * kRun + i] = fractions[i] * 3 >> 8;
      fractions[i] *= 3;
    }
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

/// The two conversions for one of kQuantizedTypes.
template <TensorType kType>
struct Codec {
  static constexpr BlockLayout kLayout = layout_of(kType);
  static constexpr Format kFormat = format_of(kType);
  static constexpr int kGroups = kLayout.groups();
  /// Codes that fill a byte are stored in two's complement.
  static constexpr uint8_t kCodeFlip = kLayout.bits == 8 ? 0x80 : 0;
  /// So are sub-scales. Shorter signed ones are stored above this bias.
  static constexpr int kSubScaleBias = kLayout.sub_scale_format == SubScaleFormat::integer && kLayout.sub_scale_bits < 8
                                           ? 1 << kLayout.sub_scale_bits >> 1
                                           : 0;
  /// Types without sub-mins add their minimum, where Block subtracts it.
  static constexpr uint16_t kMinFlip = kLayout.sub_scale_bits == 0 ? 0x8000 : 0;

  static void unpack(const std::byte* data, Block& block) {
    unpack_scales(data, block);
    if constexpr (kLayout.has_codebook()) {
      unpack_indexed_codes(data, block);
    } else if constexpr (kLayout.levels == Levels::ternary) {
      unpack_ternary_run<32, 5>(data, block.codes.data());
      unpack_ternary_run<16, 5>(data + 32, &block.codes[160]);
      unpack_ternary_run<4, 4>(data + 48, &block.codes[240]);
    } else {
#pragma GCC unroll 16
      for (int first = 0; first < kLayout.values; first += kLanes) {
        Bytes codes = read_fields<kFormat.low>(data, first) ^ kCodeFlip;
        if constexpr (kFormat.high.bits > 0) codes |= read_fields<kFormat.high>(data, first) << kFormat.low.bits;
        store(&block.codes[first], codes);
      }
    }
  }

  static void pack(const Block& block, std::byte* data) {
    static_assert(kLayout.levels == Levels::even && kFormat.scale.bits == 16);
    std::fill_n(data, kFormat.bytes, std::byte{});
    write_field<kFormat.scale>(data, 0, block.scale);
    if constexpr (kLayout.has_min) store<uint16_t>(data + kFormat.min, block.min ^ kMinFlip);
    if constexpr (kFormat.six_bit_scales > 0) {
      pack_six_bit_scales(block, data + kFormat.six_bit_scales);
    } else if constexpr (kLayout.sub_scale_bits > 0) {
      for (int group = 0; group < kGroups; ++group) {
        const uint32_t stored = block.sub_scales[group] + kSubScaleBias;
        write_field<kFormat.sub_scales.low>(data, group, stored);
        write_field<kFormat.sub_scales.high>(data, group, stored >> kFormat.sub_scales.low.bits);
        if constexpr (kLayout.has_min) write_field<kFormat.sub_mins>(data, group, block.sub_mins[group]);
      }
    }
#pragma GCC unroll 16
    for (int first = 0; first < kLayout.values; first += kLanes) {
      const Bytes codes = load<Bytes>(&block.codes[first]) ^ kCodeFlip;
      write_fields<kFormat.low>(data, first, codes);
      if constexpr (kFormat.high.bits > 0) write_fields<kFormat.high>(data, first, codes >> kFormat.low.bits);
    }
  }

 private:
  static void unpack_scales(const std::byte* __restrict data, Block& block) {
    block.scale = read_field<kFormat.scale>(data, 0);
    if constexpr (kLayout.scale_format == ScaleFormat::f16) {
      for (int i = 1; i < 16 / kFormat.scale.bits; ++i) {
        block.scale |= read_field<kFormat.scale>(data, i) << i * kFormat.scale.bits;
      }
    }
    if constexpr (kLayout.has_min) block.min = load<uint16_t>(data + kFormat.min) ^ kMinFlip;
    if constexpr (kFormat.six_bit_scales > 0) {
      unpack_six_bit_scales(data + kFormat.six_bit_scales, block);
    } else if constexpr (kLayout.sub_scale_bits > 0) {
#pragma GCC unroll 16
      for (int group = 0; group < kGroups; ++group) {
        const int stored = read_split_field<kFormat.sub_scales>(data, group);
        const bool is_odd = kLayout.sub_scale_format == SubScaleFormat::odd;
        block.sub_scales[group] = static_cast<int8_t>(is_odd ? 2 * stored + 1 : stored - kSubScaleBias);
        if constexpr (kLayout.has_min) block.sub_mins[group] = read_field<kFormat.sub_mins>(data, group);
      }
    }
  }

  /// The signs of codes 8 * octet and up, one in each bit.
  static uint64_t signs_of(const std::byte* data, int octet) {
    const uint32_t stored = read_field<kFormat.signs>(data, kLayout.indexing.signs == 1 ? octet / 4 : octet);
    if constexpr (kFormat.signs.bits == 1) return stored * 0xFF;
    if constexpr (kFormat.signs.bits == 7) return stored | __builtin_parity(stored) << 7;
    return stored;
  }

  static void unpack_indexed_codes(const std::byte* __restrict data, Block& block) {
    constexpr int kOctetEntries = 8 / kLayout.indexing.width;
    constexpr uint64_t kEachOfEight = 0x0101010101010101;
    const std::span<const uint32_t> entries = entries_of(kLayout.indexing.codebook);
#pragma GCC unroll 4
    for (int octet = 0; octet < kLayout.values / 8; ++octet) {
      uint64_t halves = 0;
      for (int part = 0; part < kOctetEntries; ++part) {
        const int i = octet * kOctetEntries + part;
        block.indices[i] = read_split_field<kFormat.indices>(data, i);
        halves |= entries[block.indices[i]] << 4 * part;
      }
      // Byte i keeps bit i of the signs, and the sum carries that bit to the top of the byte.
      const uint64_t signs = (signs_of(data, octet) * kEachOfEight & 0x8040201008040201) + 0x7F * kEachOfEight;
      store(&block.codes[8 * octet], ((halves | halves << 28) & 7 * kEachOfEight) | (signs >> 4 & 8 * kEachOfEight));
    }
  }
};

}  // namespace inferrel::block_format

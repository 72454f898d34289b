#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace inferrel {

/// How a block's scale is stored.
enum class ScaleFormat : uint8_t {
  f16,
  power_of_two,  ///< E8M0: 2^(byte - 127).
  none,          ///< It is 1.
};

/// How a group's sub-scale is stored.
enum class SubScaleFormat : uint8_t {
  natural,  ///< From 0 up.
  integer,  ///< Signed.
  odd,      ///< 1, 3, 5 and so on.
  e4m3,     ///< An 8-bit float, whose sign is ignored.
};

/// What the codes stand for. All but the first two have a table: see level_table.
enum class Levels : uint8_t {
  even,     ///< The code less BlockLayout::zero.
  ternary,  ///< The same, but there are only three codes, so that five fit in a byte.
  binary,
  e2m1,
  iq4,
  iq3_s,
  iq3_xxs,
  iq2,
  iq1,
};

enum class Codebook : uint8_t { none, iq1, iq2_xxs, iq2_xs, iq2_s, iq3_xxs, iq3_s };

/// For types that store a run of codes as an index into a codebook. The entry gives the low three bits of each code.
/// The fourth bit, its sign, is stored apart.
struct Indexing {
  Codebook codebook = Codebook::none;
  int width = 0;  ///< Codes in an entry: 4 or 8.
  int bits = 0;   ///< Of an index.
  /// The sign bits stored for 32 codes. With 28, every eighth makes the parity even. With fewer, neighbours share one.
  int signs = 0;

  constexpr bool operator==(const Indexing&) const = default;
};

/// What a quantization type means, apart from where it keeps its bits:
///
///     value[i] = scale * sub_scales[i / group] * level(codes[i]) - min * sub_mins[i / group]
///
/// Quantizers and kernels are written against this description, once for all types.
struct BlockLayout {
  int values;          ///< In a block, which has one `scale`.
  int group;           ///< Values that share a sub-scale.
  int bits;            ///< Of a code, which is unsigned.
  int zero;            ///< The code that stands for 0, where levels have no table.
  int sub_scale_bits;  ///< 0: every sub-scale and sub-min is 1.
  bool has_min;
  SubScaleFormat sub_scale_format = SubScaleFormat::natural;
  Levels levels = Levels::even;
  Indexing indexing{};
  ScaleFormat scale_format = ScaleFormat::f16;

  constexpr int groups() const { return values / group; }
  constexpr bool has_level_table() const { return levels > Levels::ternary; }
  constexpr bool has_codebook() const { return indexing.codebook != Codebook::none; }
  constexpr bool operator==(const BlockLayout&) const = default;
};

/// level(code) = levels[code] * unit. The levels are integers so that products with them can be exact.
struct LevelTable {
  std::array<int8_t, 16> levels{};
  float unit = 1;  ///< A power of two.
};

/// For any layout whose codes have at most four bits.
constexpr LevelTable level_table(const BlockLayout& layout) {
  const auto with_signs = [](LevelTable table) {
    for (int code = 0; code < 8; ++code) table.levels[code + 8] = static_cast<int8_t>(-table.levels[code]);
    return table;
  };
  switch (layout.levels) {
    case Levels::binary: return {{-1, 1}};
    case Levels::e2m1: return with_signs({{0, 1, 2, 3, 4, 6, 8, 12}, 0.5F});
    case Levels::iq4: return {{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}};
    case Levels::iq3_s: return with_signs({{1, 3, 5, 7, 9, 11, 13, 15}});
    case Levels::iq3_xxs: return with_signs({{4, 12, 20, 28, 36, 44, 52, 62}, 0.25F});
    case Levels::iq2: return with_signs({{8, 25, 43}, 0.125F});
    // -1, 0 and 1, moved by an eighth in the direction of the sign.
    case Levels::iq1: return {{-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7}, 0.125F};
    case Levels::even:
    case Levels::ternary: break;
  }
  LevelTable table;
  for (int code = 0; code < 16 && code < 1 << layout.bits; ++code) {
    table.levels[code] = static_cast<int8_t>(code - layout.zero);
  }
  return table;
}

/// Byte i of an entry has code i in its low half, and code 4 + i, if there is one, in its high half.
std::span<const uint32_t> entries_of(Codebook codebook);

/// One block of any quantized type, in the terms of its BlockLayout. Only the parts that the layout uses are set.
struct Block {
  alignas(32) std::array<uint8_t, 256> codes;
  std::array<int8_t, 16> sub_scales;  ///< Their values; for E4M3, their bits.
  std::array<uint8_t, 16> sub_mins;
  std::array<uint16_t, 64> indices;  ///< The codebook's entries that `codes` came from.
  uint16_t scale;                    ///< Its bits.
  uint16_t min;                      ///< F16 bits. It is subtracted, so Q4_1 and Q5_1 store its negation.
};

/// Writes the block's `layout.values` values.
void decode(const BlockLayout& layout, const Block& block, float* out);

}  // namespace inferrel

#include "base/block_layout.h"

#include <cmath>
#include <cstddef>

#include "base/block_scales.h"
#include "base/codebook_entries.h"
#include "base/half.h"

namespace inferrel {
namespace {

template <int kWidth, size_t kSize>
constexpr auto parse_entries(const char (&digits)[kSize]) {
  constexpr int kCodeBits = 16 / kWidth;
  std::array<uint32_t, kSize / 4> entries{};
  const char* digit = digits;
  for (uint32_t& entry : entries) {
    uint32_t codes = 0;
    for (int i = 0; i < 4; ++i, ++digit) codes = codes << 4 | (*digit >= 'a' ? *digit - 'a' + 10 : *digit - '0');
    for (int i = 0; i < kWidth; ++i, codes >>= kCodeBits) entry |= codes % (1 << kCodeBits) << (i % 4 * 8 + i / 4 * 4);
  }
  return entries;
}

template <int kWidth, const auto& kDigits>
constexpr auto kEntries = parse_entries<kWidth>(kDigits);

}  // namespace

float scale_of(ScaleFormat format, uint16_t bits, float unit) {
  switch (format) {
    case ScaleFormat::f16: return f16_to_float(bits) * unit;
    case ScaleFormat::power_of_two: return std::ldexp(unit, bits - 127);
    case ScaleFormat::none: break;
  }
  return unit;
}

float sub_scale_of(SubScaleFormat format, int8_t stored) {
  if (format != SubScaleFormat::e4m3) return stored;
  // E4M3 is F16 with a shorter fraction and a smaller bias. Its NaN counts as 0.
  return stored == 0x7F ? 0 : f16_to_float((stored & 0x7F) << 7) * 0x1p8F;
}

std::span<const uint32_t> entries_of(Codebook codebook) {
  using namespace codebook_entries;
  switch (codebook) {
    case Codebook::iq1: return kEntries<8, kIq1S>;
    case Codebook::iq2_xxs: return kEntries<8, kIq2Xxs>;
    case Codebook::iq2_xs: return kEntries<8, kIq2Xs>;
    case Codebook::iq2_s: return kEntries<8, kIq2S>;
    case Codebook::iq3_xxs: return kEntries<4, kIq3Xxs>;
    case Codebook::iq3_s: return kEntries<4, kIq3S>;
    case Codebook::none: break;
  }
  return {};
}

void decode(const BlockLayout& layout, const Block& block, float* __restrict out) {
  constexpr int kPiece = 16;  // divides every group
  const LevelTable table = layout.has_level_table() ? level_table(layout) : LevelTable{};
  const float scale = scale_of(layout.scale_format, block.scale, table.unit);
  const float min = layout.has_min ? f16_to_float(block.min) : 0;
  for (int first = 0; first < layout.values; first += kPiece) {
    const int group = first / layout.group;
    const bool has_groups = layout.sub_scale_bits > 0;
    const float step = has_groups ? scale * sub_scale_of(layout.sub_scale_format, block.sub_scales[group]) : scale;
    const float offset = has_groups && layout.has_min ? min * block.sub_mins[group] : min;
    if (layout.has_level_table()) {
      for (int i = 0; i < kPiece; ++i) out[first + i] = step * table.levels[block.codes[first + i]];
    } else {
      for (int i = 0; i < kPiece; ++i) out[first + i] = step * (block.codes[first + i] - layout.zero) - offset;
    }
  }
}

}  // namespace inferrel

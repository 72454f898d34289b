// One quantizer for every BlockLayout, in three steps:
//
// 1. Fit each group with the evenly spaced grid that suits it best, as if its scales were exact.
// 2. Round those scales to what the type can store.
// 3. Give each value the nearest code on the grid that was stored.
//
// A vector lane is a group, so no sum crosses lanes and every processor writes the same bytes.

#include "base/quantizer.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/half.h"

namespace inferrel {
namespace {

constexpr int kLanes = 4;
using Floats = float __attribute__((vector_size(4 * kLanes)));
using Integers = int32_t __attribute__((vector_size(4 * kLanes)));

constexpr int kLargestGroup = 32;
constexpr int kMostGroups = 16;
constexpr float kLargestF16 = 65504;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

Floats all(float value) { return value - Floats{}; }
Floats min(Floats a, Floats b) { return a < b ? a : b; }
Floats max(Floats a, Floats b) { return a > b ? a : b; }
Floats clamp(Floats x, Floats low, Floats high) { return min(max(x, low), high); }
/// Floats of this size have no fraction, so the sum rounds; x86's base instruction set has no rounding of its own.
Floats round(Floats x) { return (x + 0x1.8p23F) - 0x1.8p23F; }
/// 0 for a divisor too small for any block to tell from 0.
Floats reciprocal(Floats x) { return x * x > 1e-30F ? 1 / x : Floats{}; }

uint16_t to_finite_f16(float value) { return float_to_f16(std::clamp(value, -kLargestF16, kLargestF16)); }

/// The values that a group can hold: step * level - offset, where a level is a code less the layout's zero.
struct Grid {
  Floats step;
  Floats offset;

  Grid operator*(const Grid& unit) const { return {step * unit.step, offset * unit.offset}; }
};

struct Fit {
  Grid grid;
  Floats error;

  void keep_better(const Fit& other) {
    const Integers better = other.error < error;
    grid = {better ? other.grid.step : grid.step, better ? other.grid.offset : grid.offset};
    error = min(other.error, error);
  }
};

/// kLanes groups side by side.
class Groups {
 public:
  /// Lanes for which `values` has no group repeat its last one.
  void load(const BlockLayout& layout, std::span<const float> values) {
    layout_ = &layout;
    // Q8_0 leaves out -128, which kernels that move signs between operands cannot negate.
    lowest_ = all(std::max(-layout.zero, -127));
    highest_ = all((1 << layout.bits) - 1 - layout.zero);
    const auto group = [&](size_t lane) {
      return &values[std::min(lane * layout.group, values.size() - layout.group)];
    };
    const std::array lanes = {group(0), group(1), group(2), group(3)};
    for (int i = 0; i < layout.group; ++i) {
      const Floats x = {lanes[0][i], lanes[1][i], lanes[2][i], lanes[3][i]};
      // Beyond any type's range, and yet no sum of squares overflows. NaN passes neither comparison.
      values_[i] = ((x < 0) | (x > 0)) ? clamp(x, all(-1e9F), all(1e9F)) : Floats{};
    }
  }

  /// Tries grids that are a little wider or narrower than the values, and refines each by least squares.
  Grid fit() const {
    Floats low = values_[0];
    Floats high = low;
    for (const Floats x : values()) {
      low = min(low, x);
      high = max(high, x);
    }
    // Sub-mins are unsigned, so a grid that uses them starts at or below 0.
    if (layout_->sub_scale_bits > 0) low = min(low, Floats{});
    // A grid without a minimum has one more level below 0 than above, which goes to the largest value of either sign.
    const Floats origin = layout_->has_min ? low : Floats{};
    const Floats inverse_span = reciprocal(layout_->has_min ? high - low : (high > -low ? -high : -low));
    const Floats levels = layout_->has_min ? highest_ : -lowest_;
    // Eight bits are fine enough that a search would only cost time.
    if (layout_->bits == 8) return {reciprocal(levels * inverse_span), -origin};

    Fit best = {{}, all(kInfinity)};
    // The values' range overhangs the grid by `below` and `above` levels.
    const auto attempt = [&](float below, float above) {
      best.keep_better(refine(origin, (levels + below + above) * inverse_span, layout_->has_min ? -below : 0));
    };
    attempt(0, 0);
    if (layout_->has_min) {
      for (const float below : {-0.15F, 0.3F}) {
        for (const float above : {-0.15F, 0.3F}) attempt(below, above);
      }
      attempt(0.7F, 0.1F);
      attempt(0.1F, 0.7F);
      attempt(0, -0.5F);
    } else {
      for (const float below : {-0.9F, -0.6F, -0.3F, 0.3F, 0.6F, 0.9F}) attempt(below, 0);
    }
    return best.grid;
  }

  Floats squared_error(Grid grid, const Groups* importance) const {
    const Floats inverse = reciprocal(grid.step);
    Floats sum{};
    for (size_t i = 0; i < values().size(); ++i) {
      const Floats x = values_[i] + grid.offset;
      const Floats error = nearest_level(x * inverse) * grid.step - x;
      sum += importance ? error * error * importance->values_[i] : error * error;
    }
    return sum;
  }

  /// Writes the codes of lane i to codes[i].
  void encode(Grid grid, const std::array<uint8_t*, kLanes>& codes) const {
    const Floats inverse = reciprocal(grid.step);
    const int zero = layout_->zero;
    for (size_t first = 0; first < values().size(); first += 4) {
      Integers four{};
      for (int i = 0; i < 4; ++i) {
        const Floats level = nearest_level((values_[first + i] + grid.offset) * inverse);
        four |= (__builtin_convertvector(level, Integers) + zero) << 8 * i;
      }
      for (int lane = 0; lane < kLanes; ++lane) {
        const int32_t word = four[lane];
        std::memcpy(codes[lane] + first, &word, sizeof(word));
      }
    }
  }

 private:
  std::span<const Floats> values() const { return std::span(values_).first(layout_->group); }
  Floats nearest_level(Floats level) const { return round(clamp(level, lowest_, highest_)); }

  /// The best grid for the levels nearest to (value - origin) * inverse_step + shift. Its error lacks a constant.
  Fit refine(Floats origin, Floats inverse_step, float shift) const {
    Floats sum_y{}, sum_l{}, sum_ll{}, sum_yl{};
    for (const Floats x : values()) {
      const Floats y = x - origin;
      const Floats level = nearest_level(y * inverse_step + shift);
      sum_y += y;
      sum_l += level;
      sum_ll += level * level;
      sum_yl += y * level;
    }
    // Solves y = step * level + base.
    const auto count = static_cast<float>(layout_->group);
    Floats base{};
    if (layout_->has_min) base = (sum_ll * sum_y - sum_l * sum_yl) * reciprocal(count * sum_ll - sum_l * sum_l);
    if (layout_->sub_scale_bits > 0) base = min(base, -origin);
    const Floats covariance = sum_yl - base * sum_l;
    const Floats step = covariance * reciprocal(sum_ll);
    return {{step, -(origin + base)}, base * (count * base - 2 * sum_y) - step * covariance};
  }

  const BlockLayout* layout_;
  Floats lowest_;
  Floats highest_;
  std::array<Floats, kLargestGroup> values_;
};

/// Up to kLanes blocks that are each one group.
void quantize_flat_blocks(const BlockLayout& layout, std::span<const float> values, std::span<Block, kLanes> blocks) {
  Groups groups;
  groups.load(layout, values);
  Grid grid = groups.fit();
  std::array<uint8_t*, kLanes> codes;
  for (int lane = 0; lane < kLanes; ++lane) {
    Block& block = blocks[lane];
    block.scale = to_finite_f16(grid.step[lane]);
    block.min = to_finite_f16(grid.offset[lane]);
    grid.step[lane] = f16_to_float(block.scale);
    grid.offset[lane] = f16_to_float(block.min);
    codes[lane] = block.codes.data();
  }
  groups.encode(grid, codes);
}

/// The F16 unit in which the largest of the grids' `part` is `limit`.
uint16_t choose_unit(std::span<const Grid> grids, Floats Grid::* part, float limit) {
  float largest = 0;
  for (const Grid& grid : grids) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (std::abs((grid.*part)[lane]) > std::abs(largest)) largest = (grid.*part)[lane];
    }
  }
  const uint16_t unit = to_finite_f16(largest / limit);
  // Among F16's subnormals, rounding down would put the largest well out of reach.
  return std::abs(f16_to_float(unit) * limit) < 0.995F * std::abs(largest) && (unit & 0x7C00) == 0 ? unit + 1 : unit;
}

/// A block whose groups have scales that are small multiples of the block's.
void quantize_two_level_block(const BlockLayout& layout, std::span<const float> values,
                              std::span<const float> importance, Block& block) {
  const int batches = layout.groups() / kLanes;
  std::array<Groups, kMostGroups / kLanes> groups;
  std::array<Grid, kMostGroups / kLanes> ideal;
  for (int batch = 0; batch < batches; ++batch) {
    groups[batch].load(layout, values.subspan(batch * kLanes * layout.group));
    ideal[batch] = groups[batch].fit();
  }
  const bool is_signed = layout.sub_scale_format == SubScaleFormat::integer;
  const float lowest = is_signed ? -(1 << (layout.sub_scale_bits - 1)) : 0;
  const float highest = lowest + (1 << layout.sub_scale_bits) - 1;
  block.scale = choose_unit(std::span(ideal).first(batches), &Grid::step, is_signed ? lowest : highest);
  block.min = choose_unit(std::span(ideal).first(batches), &Grid::offset, highest);
  const Grid unit = {all(f16_to_float(block.scale)), all(f16_to_float(block.min))};

  for (int batch = 0; batch < batches; ++batch) {
    // The nearest multiples are not always best, since one rounding can make up for the other: try both neighbours.
    const auto neighbour = [&](Floats Grid::* part, float side) {
      return round(clamp(ideal[batch].*part * reciprocal(unit.*part) + side, all(lowest), all(highest)));
    };
    // Where one value matters far more than the rest, a step that is some way off may hit it.
    Groups weights;
    if (!importance.empty()) weights.load(layout, importance.subspan(batch * kLanes * layout.group));
    const int reach = importance.empty() ? 1 : 10;
    Fit best = {{}, all(kInfinity)};
    for (int side = -reach; side < reach; ++side) {
      const float step_side = static_cast<float>(side) + 0.5F;
      for (const float offset_side : {-0.5F, 0.5F}) {
        if (!layout.has_min && offset_side > 0) continue;
        const Grid multiples = {neighbour(&Grid::step, step_side), neighbour(&Grid::offset, offset_side)};
        best.keep_better(
            {multiples, groups[batch].squared_error(multiples * unit, importance.empty() ? nullptr : &weights)});
      }
    }
    std::array<uint8_t*, kLanes> codes;
    for (int lane = 0; lane < kLanes; ++lane) {
      const int group = batch * kLanes + lane;
      block.sub_scales[group] = static_cast<int8_t>(best.grid.step[lane]);
      block.sub_mins[group] = static_cast<uint8_t>(best.grid.offset[lane]);
      codes[lane] = &block.codes[group * layout.group];
    }
    groups[batch].encode(best.grid * unit, codes);
  }
}

}  // namespace

void quantize(const TypeInfo& type, std::span<const float> values, std::byte* out, std::span<const float> importance) {
  const BlockLayout& layout = *type.layout;
  std::array<Block, kLanes> blocks;
  while (!values.empty()) {
    size_t count = 1;
    if (layout.sub_scale_bits > 0) {
      quantize_two_level_block(layout, values, importance, blocks[0]);
    } else {
      quantize_flat_blocks(layout, values, blocks);
      count = std::min<size_t>(kLanes, values.size() / layout.values);
    }
    for (size_t i = 0; i < count; ++i, out += type.block_bytes) type.pack(blocks[i], out);
    values = values.subspan(count * layout.values);
    if (!importance.empty()) importance = importance.last(values.size());
  }
}

}  // namespace inferrel

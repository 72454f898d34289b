#include "backends/cuda/weight_packing.h"

#include <cmath>
#include <cstring>

#include "base/block_scales.h"
#include "base/half.h"

namespace inferrel::cuda {
namespace {

WeightFormat format_for(const Matrix& matrix, Precision precision) {
  const TensorType type = matrix.tensor.type;
  if (precision == Precision::f32 || (type == TensorType::f32 && !matrix.rounds)) return {32};
  // With each row scaled, an F16 holds every BF16 that could matter.
  return is_float(type) ? WeightFormat{16} : format_of(*type_info(type).layout);
}

DeviceMatrix describe(const Matrix& matrix, Precision precision) {
  const WeightFormat format = format_for(matrix, precision);
  DeviceMatrix shape{};
  shape.format = kWeightFormats.find(format);
  shape.terms = format.terms();
  shape.tile_bytes = format.tile_bytes();
  shape.outputs = static_cast<int>(matrix.outputs());
  shape.row_tiles = static_cast<int>(ceil_div(matrix.outputs(), kTileRows));
  shape.chunks = static_cast<int>(ceil_div(matrix.inputs(), kChunk));
  shape.stack = static_cast<int>(matrix.tensor.rows() / matrix.outputs());
  if (format.has_table) {
    const BlockLayout& layout = *type_info(matrix.tensor.type).layout;
    const LevelTable table = level_table(layout);
    for (int code = 0; code < 1 << format.bits; ++code) {
      const int8_t level = table.levels[has_three_bit_codes(layout) ? code % 4 + code / 4 * 8 : code];
      shape.table[code / 4] |= static_cast<uint32_t>(level + format.zero) << code % 4 * 8;
    }
  }
  return shape;
}

/// The power of two that brings `largest` just under the top of F16's range.
float boost_for(float largest) {
  constexpr int kWidest = 100;
  return std::ldexp(1.0F, largest > 0 ? std::clamp(14 - std::ilogb(largest), -kWidest, kWidest) : 0);
}

float largest_finite(std::span<const float> values) {
  // Magnitudes order as their bits do, and integers vectorise.
  constexpr int32_t kInfinity = 0x7F800000;
  std::array<int32_t, 16> largest{};
  for (size_t first = 0; first < values.size(); first += largest.size()) {
    for (size_t i = 0; i < largest.size(); ++i) {
      const int32_t bits = std::bit_cast<int32_t>(values[first + i]) & 0x7FFFFFFF;
      largest[i] = std::max(largest[i], bits < kInfinity ? bits : 0);
    }
  }
  return std::bit_cast<float>(std::ranges::max(largest));
}

/// Moves the low halves of eight bytes into one word, in the order in which WeightTile takes them out.
uint32_t nibbles_of(uint64_t bytes, const WeightFormat& format) {
  const auto every_other = [](uint64_t codes) {
    codes &= 0x000F000F000F000F;
    codes |= codes >> 12;
    return static_cast<uint32_t>((codes & 0xFF) | (codes >> 24 & 0xFF00));
  };
  if (format.bits > 4) return static_cast<uint32_t>(bytes | bytes >> 28);            // 0 4 1 5 2 6 3 7
  if (!format.has_table) return every_other(bytes) | every_other(bytes >> 8) << 16;  // 0 2 4 6 1 3 5 7
  bytes = (bytes | bytes >> 4) & 0x00FF00FF00FF00FF;
  bytes = (bytes | bytes >> 8) & 0x0000FFFF0000FFFF;
  return static_cast<uint32_t>(bytes | bytes >> 16);
}

/// Writes rows of the file into a row of tiles that started as zeros.
class RowPacker {
 public:
  RowPacker(const Matrix& matrix, const DeviceMatrix& shape)
      : type_(type_info(matrix.tensor.type)),
        format_(kWeightFormats.all[shape.format]),
        width_(matrix.inputs()),
        values_(format_.is_float() ? int64_t{shape.chunks} * kChunk : 0),
        halves_(values_.size()),
        blocks_(format_.is_float() ? 0 : width_ / type_.block_values) {}

  /// Gives what undoes the row's scaling.
  float pack(const std::byte* source, int row, std::byte* tiles) {
    tiles_ = tiles;
    lower_ = row / 8;
    first_lane_ = row % 8 * 4;
    return format_.is_float() ? pack_floats(source) : pack_blocks(source);
  }

 private:
  std::byte* tile_of(int64_t column) const { return tiles_ + column / kChunk * format_.tile_bytes(); }
  int64_t lane_of(int64_t column) const { return first_lane_ + column % kChunk / (8 * kOctets); }
  /// Of the words of codes that the column's lane has.
  std::byte* word(int64_t column, int64_t index) const {
    return tile_of(column) + (index / 4 * kLanes + lane_of(column)) * 16 + index % 4 * 4;
  }

  float pack_floats(const std::byte* source) {
    to_floats(type_.type, source, std::span(values_).first(width_));
    const float boost = boost_for(largest_finite(values_));
    for (float& value : values_) value *= boost;
    for (int term = 0; term < format_.terms(); ++term) {
      for (size_t i = 0; term > 0 && i < values_.size(); ++i) {
        values_[i] = std::isfinite(values_[i]) ? values_[i] - f16_to_float(halves_[i]) : 0;
      }
      from_floats(TensorType::f16, values_, std::as_writable_bytes(std::span(halves_)).data());
      for (int64_t column = 0; column < width_; column += 8) {
        const int64_t piece = (column / 8 % kOctets * 2 + lower_) * format_.terms() + term;
        std::memcpy(word(column, 4 * piece), &halves_[column], 16);
      }
    }
    return 1 / boost;
  }

  float pack_blocks(const std::byte* source) {
    const BlockLayout& layout = *type_.layout;
    float largest = 0;
    for (Block& block : blocks_) {
      type_.unpack(source, block);
      source += type_.block_bytes;
      for (int group = 0; group < layout.groups(); ++group) {
        const auto [scale, min] = scales_of(block, group);
        const int steps = format_.two_level ? std::max(std::abs(block.sub_scales[group]), 1) : 1;
        const int mins = format_.two_level && format_.has_min ? std::max<int>(block.sub_mins[group], 1) : 1;
        const float size =
            std::max(std::abs(scale) * static_cast<float>(steps), std::abs(min) * static_cast<float>(mins));
        if (std::isfinite(size)) largest = std::max(largest, size);
      }
    }
    const float boost = boost_for(largest);
    for (int64_t column = 0; const Block& block : blocks_) {
      for (int first = 0; first < layout.values; first += format_.group, column += format_.group) {
        write_scales(block, first / layout.group, column, boost);
        write_codes(&block.codes[first], column);
      }
    }
    return std::ldexp(layout.has_level_table() ? level_table(layout).unit : 1, -kCodeExponent) / boost;
  }

  /// The scale and the minimum that become F16s, as they stand before the boost.
  std::pair<float, float> scales_of(const Block& block, int group) const {
    const BlockLayout& layout = *type_.layout;
    const bool folds_sub_scale = layout.sub_scale_bits > 0 && !format_.two_level;
    return {scale_of(layout.scale_format, block.scale, 1) *
                (folds_sub_scale ? sub_scale_of(layout.sub_scale_format, block.sub_scales[group]) : 1),
            layout.has_min ? f16_to_float(block.min) / (1 << -kMinExponent) : 0};
  }

  void write_scales(const Block& block, int group, int64_t column, float boost) const {
    const auto [scale, min] = scales_of(block, group);
    const int64_t lane_bytes = int64_t{4} * format_.scale_words();
    const int64_t place = column / format_.group % format_.lane_groups() * 2 + lower_;
    for (int64_t kind = 0; kind < format_.kinds_of_scale(); ++kind) {
      std::byte* own =
          tile_of(column) + format_.scales_offset() + (lane_of(column) * format_.kinds_of_scale() + kind) * lane_bytes;
      std::byte* half = own + 2 * place;
      if (format_.two_level) {
        own[place] = static_cast<std::byte>(128 + (kind == 0 ? block.sub_scales[group] : block.sub_mins[group]));
        if (column % kChunk != 0) continue;
        half = tile_of(column) + format_.row_scales_offset() +
               ((first_lane_ / 4 * format_.kinds_of_scale() + kind) * 2 + lower_) * 2;
      }
      const uint16_t bits = float_to_f16((kind == 0 ? scale : min) * boost);
      std::memcpy(half, &bits, sizeof bits);
    }
  }

  /// One group's.
  void write_codes(const uint8_t* codes, int64_t column) const {
    constexpr uint64_t kEachByte = 0x0101010101010101;
    std::byte* const lane = word(column, 0);
    const auto place = [&](int64_t index) { return lane + index / 4 * kLanes * 16 + index % 4 * 4; };
    const int64_t first_word = lower_ * 2 * format_.bits;
    const int64_t low = format_.low_bits();
    const int64_t high = format_.high_bits();
    for (int64_t octet = column / 8 % kOctets, end = octet + format_.group / 8; octet < end; ++octet, codes += 8) {
      uint64_t bytes = 0;
      std::memcpy(&bytes, codes, sizeof bytes);
      if (low == 8) {
        std::memcpy(place(first_word + 2 * octet), &bytes, sizeof bytes);
        continue;
      }
      if (has_three_bit_codes(*type_.layout)) bytes = (bytes & 3 * kEachByte) | (bytes >> 1 & 4 * kEachByte);
      // Octets whose fields are narrower than four bits share a word.
      const auto add_plane = [&](int64_t first, int64_t bits, uint64_t fields) {
        std::byte* target = place(first + octet * bits / 4);
        uint32_t packed = 0;
        std::memcpy(&packed, target, sizeof packed);
        packed |= nibbles_of(fields & ((1U << bits) - 1) * kEachByte, format_) << octet * bits % 4;
        std::memcpy(target, &packed, sizeof packed);
      };
      add_plane(first_word, low, bytes);
      if (high > 0) add_plane(first_word + 2 * low, high, bytes >> low);
    }
  }

  const TypeInfo& type_;
  WeightFormat format_;
  int64_t width_;
  std::vector<float> values_;
  std::vector<uint16_t> halves_;
  std::vector<Block> blocks_;
  std::byte* tiles_ = nullptr;
  int64_t lower_ = 0;  ///< 1 if the row is the second of its lanes.
  int64_t first_lane_ = 0;
};

int64_t strip_bytes(const DeviceMatrix& shape) { return int64_t{shape.chunks} * shape.tile_bytes; }
int64_t strips(const DeviceMatrix& shape) { return int64_t{shape.stack} * shape.row_tiles; }

}  // namespace

int64_t packed_bytes(const Matrix& matrix, Precision precision) {
  const DeviceMatrix shape = describe(matrix, precision);
  return round_up(strips(shape) * (strip_bytes(shape) + kTileRows * int64_t{sizeof(float)}), 256);
}

DeviceMatrix upload(const Matrix& matrix, Precision precision, Device& device, std::byte* memory, ThreadPool& pool) {
  constexpr int64_t kPieceBytes = 1 << 20;
  DeviceMatrix shape = describe(matrix, precision);
  const int64_t piece = ceil_div(kPieceBytes, strip_bytes(shape));
  const int64_t row_bytes = matrix.tensor.row_bytes();
  const RowReader read = matrix.tensor.open();
  std::vector<float> row_scales(strips(shape) * kTileRows);
  pool.run(ceil_div(strips(shape), piece), {}, [&](int64_t begin, int64_t end, int /*thread*/) {
    RowPacker packer(matrix, shape);
    std::vector<std::byte> rows(kTileRows * row_bytes);
    std::vector<std::byte> tiles;
    for (int64_t first = begin * piece; first < std::min(end * piece, strips(shape)); first += piece) {
      const int64_t count = std::min(piece, strips(shape) - first);
      tiles.assign(count * strip_bytes(shape), {});
      for (int64_t strip = first; strip < first + count; ++strip) {
        const int64_t first_row = strip % shape.row_tiles * kTileRows;
        const int64_t row_count = std::min<int64_t>(kTileRows, shape.outputs - first_row);
        read(strip / shape.row_tiles * shape.outputs + first_row, row_count, rows.data());
        for (int row = 0; row < row_count; ++row) {
          row_scales[strip * kTileRows + row] =
              packer.pack(&rows[row * row_bytes], row, &tiles[(strip - first) * strip_bytes(shape)]);
        }
      }
      device.copy(memory + first * strip_bytes(shape), tiles.data(), std::ssize(tiles));
    }
  });
  std::byte* const scales = memory + strips(shape) * strip_bytes(shape);
  device.copy(scales, std::as_bytes(std::span(row_scales)).data(), std::ssize(row_scales) * int64_t{sizeof(float)});
  shape.tiles = memory;
  shape.row_scales = reinterpret_cast<const float*>(scales);
  return shape;
}

}  // namespace inferrel::cuda

// How one head's keys and values lie in a page, and the products with them.

#if defined(INFERREL_HEAD_PAGE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef INFERREL_HEAD_PAGE_INL_H
#undef INFERREL_HEAD_PAGE_INL_H
#else
#define INFERREL_HEAD_PAGE_INL_H
#endif

#include <cmath>

#include "backends/cpu/kernels/float_tile-inl.h"
#include "backends/cpu/kernels/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {

/// Columns whose 8-bit codes share a scale.
constexpr int64_t kCodeBlock = 32;
static_assert(kCodeBlock % kPanelRows == 0);

/// multiply_floats for 8-bit codes. With `ByLane`, each lane has a scale for each kCodeBlock of the depth, and those
/// are kPageTokens apart. Without, all lanes have the same, one for each step of the depth.
template <int Tile, bool ByLane>
HWY_NOINLINE void multiply_codes(const int8_t* panel, const float* scales, const float* x, int64_t depth, float* sums) {
  constexpr hn::Rebind<int8_t, decltype(df)> kCodes;
  VF32 sum[Tile * kPanelVectors];
  INFERREL_UNROLLED (int i = 0; i < Tile * kPanelVectors; ++i) sum[i] = hn::LoadU(df, sums + i * kLanes);
  for (size_t k = 0; k < static_cast<size_t>(depth); ++k) {
    const int8_t* column = panel + k * kPanelRows;
    prefetch(column, kPrefetchBytes, kPanelRows);
    VF32 weights[kPanelVectors];
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) {
      const VF32 scale =
          ByLane ? hn::LoadU(df, scales + k / kCodeBlock * kPageTokens + v * kLanes) : hn::Set(df, scales[k]);
      weights[v] = hn::Mul(hn::ConvertTo(df, hn::PromoteTo(di32, hn::LoadU(kCodes, column + v * kLanes))), scale);
    }
    INFERREL_UNROLLED (int i = 0; i < Tile * kPanelVectors; ++i) {
      sum[i] = hn::MulAdd(weights[i % kPanelVectors], hn::Set(df, x[i / kPanelVectors * kFloatStride + k]), sum[i]);
    }
  }
  INFERREL_UNROLLED (int i = 0; i < Tile * kPanelVectors; ++i) hn::StoreU(sum[i], df, sums + i * kLanes);
}

/// Turns `count` floats of a row of the float tile's input into words, in place. Their scale is in the spare line.
HWY_INLINE void round_input(float* row, int64_t count) {
  const VF32 factor = word_factor(row[kFloatChunk]);
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += 2 * kLanes) {
    const VI16 words = hn::OrderedDemote2To(di16, to_words(hn::LoadU(df, row + i), factor),
                                            to_words(hn::LoadU(df, row + i + kLanes), factor));
    hn::StoreU(hn::BitCast(df, words), df, row + i / 2);
  }
}

/// The same for the weights of a page's values, which are not negative. All that bounds a column of values is their
/// largest, so it is the sum of the weights that must be bounded.
HWY_INLINE void round_weights(float* rows, int64_t count) {
  constexpr float kLargestSum = 131000;
  const float* const end = rows + count * kFloatStride;
  // In two loops, so that no row's chain of latencies holds up the next.
  for (float* row = rows; row != end; row += kFloatStride) {
    VF32 sums = hn::LoadU(df, row);
    INFERREL_UNROLLED (int i = kLanes; i < kPageTokens; i += kLanes) sums = hn::Add(sums, hn::LoadU(df, row + i));
    row[kFloatChunk] = largest_lane(hn::Abs(sums)) * (kLanes / kLargestSum);
  }
  for (float* row = rows; row != end; row += kFloatStride) round_input(row, kPageTokens);
}

/// multiply_floats for words, of which each lane has two consecutive steps of the depth.
template <int Tile>
HWY_NOINLINE void multiply_words(const int16_t* panel, const float* x, int64_t depth, float* sums) {
  constexpr int kSums = Tile * kPanelVectors;
  VI32 totals[kSums];
  INFERREL_UNROLLED (VI32& total : totals) total = hn::Zero(di32);
  const float* pair = x;
  const int16_t* column = panel;
  // In this form GCC keeps the totals in registers.
  do {
    prefetch(column, kPrefetchBytes, 2 * kPanelRows * sizeof(int16_t));
    VI16 weights[kPanelVectors];
    INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v) weights[v] = hn::LoadU(di16, column + v * 2 * kLanes);
    INFERREL_UNROLLED (int row = 0; row < Tile; ++row)
      add_pairs(weights, broadcast(di16, pair + row * kFloatStride), totals + row * kPanelVectors);
    ++pair;
    column += 2 * kPanelRows;
  } while (column < panel + depth * kPanelRows);
  INFERREL_UNROLLED (int i = 0; i < kSums; ++i) {
    const VF32 scale = hn::Set(df, x[i / kPanelVectors * kFloatStride + kFloatChunk]);
    hn::StoreU(hn::MulAdd(hn::ConvertTo(df, totals[i]), scale, hn::LoadU(df, sums + i * kLanes)), df,
               sums + i * kLanes);
  }
}

/// A page's keys or its values, laid out as weight panels: first the scales of any codes, as [block][position].
class PageMatrix {
 public:
  PageMatrix(std::byte* start, int64_t width, const HeadFormat& format, bool coded)
      : start_(start), width_(width), half_(format.half), words_(format.words), coded_(coded) {}

  int64_t scale_bytes() const { return coded_ ? ceil_div(width_, kCodeBlock) * kPageTokens * sizeof(float) : 0; }
  /// With room for that many columns.
  int64_t bytes(int64_t columns) const { return scale_bytes() + kPageTokens * columns * (coded_ ? 1 : half_ ? 2 : 4); }

  /// Calls put(elements, first column, some of the row in their type), a vector at a time. Returns the row's own scale.
  /// A product sums along a key, but across values.
  template <bool IsKey>
  HWY_INLINE float store(const float* row, int64_t slot, const auto& put) const {
    if (coded_) {
      for (int64_t first = 0; first < width_; first += kCodeBlock) store_codes(row, first, slot, put);
      return 1;
    }
    if (words_)
      return store_as<int16_t>(row, IsKey ? word_scale(row, width_) : largest_magnitude(row, width_) / kLargestWord,
                               put);
    if (!half_) return store_as<float>(row, 1, put);
    // A power of two, so that scaling rounds nothing, and 1 unless F16 would overflow.
    const float largest = largest_magnitude(row, width_);
    return store_as<hwy::float16_t>(row, largest <= 0x1p15F ? 1 : std::exp2(std::ceil(std::log2(largest)) - 15), put);
  }

  /// sums += `rows` rows of x times the panel that starts `element` elements and `scale` scales in.
  template <bool ByLane>
  HWY_INLINE void multiply(int64_t element, int64_t scale, const float* x, int64_t depth, int64_t rows,
                           float* sums) const {
    if (coded_) {
      for_each_tile<kFloatTile>(rows, [&](int64_t first, auto tile) HWY_ATTR {
        multiply_codes<tile, ByLane>(elements<int8_t>() + element, scales() + scale, x + first * kFloatStride, depth,
                                     sums + first * kPanelRows);
      });
    } else if (words_) {
      for_each_tile<kFloatTile>(rows, [&](int64_t first, auto tile) HWY_ATTR {
        multiply_words<tile>(elements<int16_t>() + element, x + first * kFloatStride, depth, sums + first * kPanelRows);
      });
    } else if (half_) {
      multiply_float_rows(elements<hwy::float16_t>() + element, x, depth, rows, sums);
    } else {
      multiply_float_rows(elements<float>() + element, x, depth, rows, sums);
    }
  }

  /// Takes a position of a matrix of the same form, bit for bit. place(slot, column) is where an element lies, and
  /// each `Run` columns lie together, at even distances.
  template <int64_t Run>
  void copy(const PageMatrix& from, int64_t from_slot, int64_t slot, const auto& place) const {
    const auto copy_as = [&]<class Stored>(Stored* all) {
      const Stored* source = from.elements<Stored>() + place(from_slot, 0);
      Stored* target = all + place(slot, 0);
      const size_t distance = place(0, Run);
      const size_t end = ceil_div(width_, Run) * distance;
#pragma GCC unroll 8
      for (size_t at = 0; at < end; at += distance) std::memcpy(target + at, source + at, Run * sizeof(Stored));
    };
    coded_ ? copy_as(elements<int8_t>()) : half_ ? copy_as(elements<hwy::float16_t>()) : copy_as(elements<float>());
    for (int64_t block = 0; coded_ && block * kCodeBlock < width_; ++block)
      scales()[block * kPageTokens + slot] = from.scales()[block * kPageTokens + from_slot];
  }

 private:
  float* scales() const { return reinterpret_cast<float*>(start_); }
  template <class Stored>
  Stored* elements() const {
    return reinterpret_cast<Stored*>(start_ + scale_bytes());
  }

  template <class Stored>
  HWY_INLINE float store_as(const float* row, float scale, const auto& put) const {
    const VF32 factor = word_factor(scale);
    for_each_vector(width_, [&](auto at) HWY_ATTR {
      constexpr hn::Rebind<Stored, decltype(df)> kStored;
      HWY_ALIGN Stored stored[kLanes];
      if constexpr (std::is_same_v<Stored, int16_t>) {
        hn::Store(hn::DemoteTo(kStored, to_words(at.load(row), factor)), kStored, stored);
      } else if constexpr (std::is_same_v<Stored, float>) {
        hn::Store(at.load(row), kStored, stored);
      } else {
        hn::Store(hn::DemoteTo(kStored, hn::Mul(at.load(row), factor)), kStored, stored);
      }
      put(elements<Stored>(), at.first, std::span<const Stored>(stored, at.count));
    });
    return scale;
  }

  HWY_INLINE void store_codes(const float* row, int64_t first, int64_t slot, const auto& put) const {
    const int64_t count = std::min(kCodeBlock, width_ - first);
    const float largest = largest_magnitude(row + first, count);
    scales()[first / kCodeBlock * kPageTokens + slot] = largest / 127;
    const VF32 factor = hn::Set(df, largest > 0x1p-100F ? 127 / largest : 0);
    for_each_vector(count, [&](auto at) HWY_ATTR {
      constexpr hn::Rebind<int8_t, decltype(df)> kCodes;
      HWY_ALIGN int8_t codes[kLanes];
      hn::Store(hn::DemoteTo(kCodes, hn::NearestInt(hn::Mul(at.load(row + first), factor))), kCodes, codes);
      put(elements<int8_t>(), first + at.first, std::span<const int8_t>(codes, at.count));
    });
  }

  std::byte* start_;
  int64_t width_;
  bool half_;
  bool words_;
  bool coded_;
};

inline int64_t key_bytes(const HeadFormat& format) {
  return PageMatrix(nullptr, format.key_width, format, format.coded_keys).bytes(format.key_width);
}

inline int64_t head_bytes(const HeadFormat& format) {
  const PageMatrix values(nullptr, format.value_width, format, format.coded_values);
  return 2 * kPageTokens * sizeof(float) + key_bytes(format) + values.bytes(round_up(format.value_width, kPanelRows));
}

/// One head's part of a page. Words lie in pairs: of columns in the keys, and of positions in the values.
struct HeadPage {
  int64_t key_width;
  float* key_scales;
  float* value_scales;
  PageMatrix keys;    ///< [position / kPanelRows][column][position % kPanelRows]
  PageMatrix values;  ///< [column / kPanelRows][position][column % kPanelRows]

  HeadPage(const HeadFormat& format, std::byte* start)
      : key_width(format.key_width),
        key_scales(reinterpret_cast<float*>(start)),
        value_scales(key_scales + kPageTokens),
        keys(reinterpret_cast<std::byte*>(value_scales + kPageTokens), key_width, format, format.coded_keys),
        values(reinterpret_cast<std::byte*>(value_scales + kPageTokens) + key_bytes(format), format.value_width, format,
               format.coded_values) {}

  size_t key_place(size_t slot, size_t column) const {
    return (slot / kPanelRows * key_width + column) * kPanelRows + slot % kPanelRows;
  }
  static size_t value_place(size_t slot, size_t column) {
    return (column / kPanelRows * kPageTokens + slot) * kPanelRows + column % kPanelRows;
  }

  void copy(const HeadPage& from, int64_t from_slot, int64_t slot) const {
    key_scales[slot] = from.key_scales[from_slot];
    value_scales[slot] = from.value_scales[from_slot];
    keys.copy<1>(from.keys, from_slot, slot, [&](size_t at, size_t column) { return key_place(at, column); });
    values.copy<kPanelRows>(from.values, from_slot, slot,
                            [](size_t at, size_t column) { return value_place(at, column); });
  }

  void store(const float* key, const float* value, int64_t slot) const {
    key_scales[slot] = keys.store<true>(key, slot, [&]<class Stored>(Stored* elements, int64_t column, auto stored) {
      constexpr size_t kRun = std::is_same_v<Stored, int16_t> ? 2 : 1;
      Stored* const first = elements + key_place(slot, column) + slot % kPanelRows * (kRun - 1);
      for (size_t i = 0; i < stored.size(); i += kRun)
        std::memcpy(first + i * kPanelRows, &stored[i], kRun * sizeof(Stored));
    });
    value_scales[slot] =
        values.store<false>(value, slot, [&]<class Stored>(Stored* elements, int64_t column, auto stored) {
          if constexpr (std::is_same_v<Stored, int16_t>) {
            Stored* const first = elements + value_place(slot - slot % 2, column) + column % kPanelRows + slot % 2;
            for (size_t i = 0; i < stored.size(); ++i) first[2 * i] = stored[i];
          } else {
            std::ranges::copy(stored, elements + value_place(slot, column));
          }
        });
  }

  /// For a panel of positions, and one chunk of the queries from `column` on.
  HWY_INLINE void multiply_keys(int64_t panel, int64_t column, const float* queries, int64_t rows, float* sums) const {
    keys.multiply<true>((panel * key_width + column) * kPanelRows,
                        column / kCodeBlock * kPageTokens + panel * kPanelRows, queries,
                        std::min(kFloatChunk, key_width - column), rows, sums);
  }

  /// For a panel of columns, and the first `slots` positions.
  HWY_INLINE void multiply_values(int64_t panel, const float* weights, int64_t slots, int64_t rows, float* sums) const {
    values.multiply<false>(panel * kPageTokens * kPanelRows, panel * kPanelRows / kCodeBlock * kPageTokens, weights,
                           slots, rows, sums);
  }
};

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

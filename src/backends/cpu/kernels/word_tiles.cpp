// Products that may round (see Matrix::rounds), on vector units. Both sides become 16-bit integers, with a scale for
// each chunk of a row, which x86 multiplies up to twice as fast as F32. It is finer than BF16, and near F16.

#include <cmath>

#include "backends/cpu/tiles.h"

#define HWY_TARGET_INCLUDE "backends/cpu/kernels/word_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/functions-inl.h"
#include "backends/cpu/kernels/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace inferrel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kChunk = 512;
/// Rows are padded to whole cache lines. A step takes a pair of values from each half of one.
constexpr int64_t kLine = 32;
constexpr int64_t kHalf = kLine / 2;
constexpr int kSteps = kHalf / 2;
constexpr int kTile = kLastResort ? 1 : HWY_REGISTERS >= 32 ? 8 : 4;
/// AVX2 has more units that add than that multiply: see WinogradDot.
constexpr bool kWinograd = HWY_TARGET == HWY_AVX2;

/// What a row has for each chunk, besides its values.
struct ChunkTerms {
  float scale;
  int32_t own;
};

/// What Winograd's identity adds for one side alone, negated. It may wrap.
HWY_INLINE int32_t own_term(const int16_t* values, int64_t lines) {
  if constexpr (!kWinograd) return 0;
  VI32 sum = hn::Zero(di32);
  for (const int16_t* end = values + lines * kLine; values != end; values += kLine)
    sum = hn::Sub(sum, hn::WidenMulPairwiseAdd(di32, hn::LoadU(di16, values), hn::LoadU(di16, values + kHalf)));
  return hn::ReduceSum(di32, sum);
}

/// Reorders the columns within each line, alike on both sides.
HWY_INLINE ChunkTerms round_lines(const float* x, int64_t lines, int16_t* out) {
  constexpr int kVectors = kLine / kLanes;
  VF32 squares[kVectors];
  VI32 largest_bits = hn::Zero(di32);  // see largest_lane
  INFERREL_UNROLLED (VF32& sum : squares) sum = hn::Zero(df);
  for (const float* line = x; line != x + lines * kLine; line += kLine) {
    INFERREL_UNROLLED (int v = 0; v < kVectors; ++v) {
      const VF32 value = hn::LoadU(df, line + v * kLanes);
      squares[v] = hn::MulAdd(value, value, squares[v]);
      largest_bits = hn::Max(largest_bits, hn::BitCast(di32, hn::Abs(value)));
    }
  }
  INFERREL_UNROLLED (int v = 1; v < kVectors; ++v) squares[0] = hn::Add(squares[0], squares[v]);
  const float scale = word_scale(largest_lane(hn::BitCast(df, largest_bits)), squares[0], kChunk);
  const VF32 factor = word_factor(scale);
  const auto rounded = [&](int64_t i) HWY_ATTR { return to_words(hn::LoadU(df, x + i), factor); };
#pragma GCC unroll 2
  for (int64_t i = 0; i < lines * kLine; i += 2 * kLanes)
    hn::StoreU(hn::ReorderDemote2To(di16, rounded(i), rounded(i + kLanes)), di16, out + i);
  return {scale, own_term(out, lines)};
}

HWY_FLATTEN void convert(const float* x, int64_t count, std::byte* values, float* scales) {
  float padded[kChunk];
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    const bool is_whole = size % kLine == 0;
    if (!is_whole) std::fill_n(std::copy_n(x + first, size, padded), kLine - size % kLine, 0.0F);
    const ChunkTerms terms =
        round_lines(is_whole ? x + first : padded, ceil_div(size, kLine), reinterpret_cast<int16_t*>(values) + first);
    std::memcpy(scales + first / kChunk * 2, &terms, sizeof(terms));
  }
}

// A panel is a run of pieces: for each chunk, one for each kPanelRows of its rows. A piece is a header and its lines.

struct PieceHeader {
  float scales[kPanelRows];
  int32_t own_terms[kPanelRows];
};

struct WordLine {
  int16_t values[kSteps][2][2 * kPanelRows];  ///< [step][half][row][value of the pair]

  void set(int64_t row, const int16_t* line) {
    INFERREL_UNROLLED (int i = 0; i < kLine; i += 2)
      std::memcpy(&values[i % kHalf / 2][i / kHalf][2 * row], line + i, 4);
  }

  HWY_INLINE VI16 get(int step, int half, int v) const { return hn::LoadU(di16, values[step][half] + v * 2 * kLanes); }
};

/// The same in 8 bits with a factor for each row, which is a block of Q8_0.
struct ByteLine {
  int16_t factors[2 * kPanelRows];        ///< Times 128.
  int16_t codes[kSteps][2 * kPanelRows];  ///< As a WordLine's values, with the first half in the low bytes.

  /// Leaves in `line` what `get` will give.
  HWY_INLINE void set(int64_t row, int16_t* line) {
    constexpr hn::CappedTag<int16_t, kHalf> kTag;
    constexpr int64_t kStep = hn::MaxLanes(kTag);
    constexpr hn::Repartition<int32_t, decltype(kTag)> kWide;
    constexpr hn::Rebind<float, decltype(kWide)> kFloats;
    auto sizes = hn::Set(kTag, 1);
    for (int64_t i = 0; i < kLine; i += kStep) sizes = hn::Max(sizes, hn::Abs(hn::LoadU(kTag, line + i)));
    const int largest = hn::ReduceMax(kTag, sizes);
    const int16_t factor = factors[2 * row] = factors[2 * row + 1] = static_cast<int16_t>((largest * 128 + 63) / 127);
    const auto to_codes = [&](auto values) HWY_ATTR {
      return hn::NearestInt(hn::Mul(hn::ConvertTo(kFloats, values), hn::Set(kFloats, 127.0F / largest)));
    };
    const auto high_bytes = [&](int16_t* place) HWY_ATTR {
      const auto values = hn::LoadU(kTag, place);
      const auto high = hn::ShiftLeft<8>(hn::OrderedDemote2To(kTag, to_codes(hn::PromoteLowerTo(kWide, values)),
                                                              to_codes(hn::PromoteUpperTo(kWide, values))));
      hn::StoreU(hn::MulFixedPoint15(high, hn::Set(kTag, factor)), kTag, place);
      return high;
    };
    int16_t both[kHalf];
    for (int64_t i = 0; i < kHalf; i += kStep) {
      const auto low = hn::And(hn::ShiftRight<8>(high_bytes(line + i)), hn::Set(kTag, 255));
      hn::StoreU(hn::Or(low, high_bytes(line + kHalf + i)), kTag, both + i);
    }
    INFERREL_UNROLLED (int step = 0; step < kSteps; ++step) std::memcpy(&codes[step][2 * row], both + 2 * step, 4);
  }

  HWY_INLINE VI16 get(int step, int half, int v) const {
    const VI16 both = hn::LoadU(di16, codes[step] + v * 2 * kLanes);
    return hn::MulFixedPoint15(half == 0 ? hn::ShiftLeft<8>(both) : hn::And(both, hn::Set(di16, -256)),
                               hn::LoadU(di16, factors + v * 2 * kLanes));
  }
};

template <class Line>
int64_t panel_bytes(int64_t width) {
  return kTileRows / kPanelRows *
         (ceil_div(width, kChunk) * sizeof(PieceHeader) + ceil_div(width, kLine) * sizeof(Line));
}

template <class Line>
void pack(const TileRows& rows, int64_t width, std::byte* panel) {
  for (int64_t first = 0; first < width; first += kChunk) {
    const int64_t count = ceil_div(std::min(kChunk, width - first), kLine);
    for (int64_t top = 0; top < kTileRows; top += kPanelRows, panel += sizeof(PieceHeader) + count * sizeof(Line)) {
      auto* header = reinterpret_cast<PieceHeader*>(panel);
      auto* lines = reinterpret_cast<Line*>(header + 1);
      for (int64_t row = 0; row < kPanelRows; ++row) {
        int16_t* values = reinterpret_cast<int16_t*>(rows.values + (top + row) * rows.stride) + first;
        for (int64_t line = 0; line < count; ++line) lines[line].set(row, values + line * kLine);
        header->scales[row] = rows.scales[(top + row) * rows.scale_count + first / kChunk * 2];
        header->own_terms[row] = own_term(values, count);
      }
    }
  }
}

template <class Line>
struct Piece {
  const PieceHeader* header;
  const Line* lines;
  int64_t line_count;
};

/// The next piece is fetched a share at each line of each tile, so that memory and arithmetic overlap.
struct Fetcher {
  const std::byte* next;
  int64_t share;
};

/// sums[Tile][kPanelRows] = `before`, whose rows are `before_stride` apart, plus the piece times a chunk of rows.
/// Given a place for them, it also keeps the lines as words.
template <int Tile, class Line, class Kept = std::nullptr_t>
HWY_INLINE void multiply_tile(const Piece<Line> piece, const TileRows x, const float* before, int64_t before_stride,
                              float* sums, Fetcher& fetcher, Kept kept = nullptr) {
  constexpr int kSums = Tile * kPanelVectors;
  constexpr bool kKeeps = std::is_same_v<Kept, WordLine*>;
  const auto terms = [&](int i) { return x.scales + i / kPanelVectors * x.scale_count; };
  VI32 totals[kSums];
  INFERREL_UNROLLED (int i = 0; i < kSums; ++i) {
    totals[i] =
        hn::Add(hn::LoadU(di32, piece.header->own_terms + i % kPanelVectors * kLanes), broadcast(di32, terms(i) + 1));
  }
  const int64_t stride = x.stride;
  const std::byte* values = x.values;
  for (const Line *line = piece.lines, *end = line + piece.line_count; line != end; ++line, values += kCacheLine) {
#pragma GCC unroll 1
    for (int64_t at = 0; at < fetcher.share; at += kCacheLine) hwy::Prefetch(fetcher.next + at);
    fetcher.next += fetcher.share;
    if constexpr (Tile == kTile) {
      INFERREL_UNROLLED (int row = 0; row < Tile; ++row) hwy::Prefetch(values + (Tile + row) * stride);
    }
    INFERREL_UNROLLED (int step = 0; step < kSteps; ++step) {
      VI16 weights[kPanelVectors][2];
      INFERREL_UNROLLED (int i = 0; i < 2 * kPanelVectors; ++i) {
        weights[i / 2][i % 2] = in_order(line->get(step, i % 2, i / 2));
        if constexpr (kKeeps)
          hn::StoreU(weights[i / 2][i % 2], di16, kept[line - piece.lines].values[step][i % 2] + i / 2 * 2 * kLanes);
      }
      INFERREL_UNROLLED (int row = 0; row < Tile; ++row) {
        const VI16 low = broadcast(di16, values + row * stride + 4 * step);
        const VI16 high = broadcast(di16, values + row * stride + 4 * step + 2 * kHalf);
        VI32* const own = totals + row * kPanelVectors;
        if constexpr (kWinograd) {
          // All four sums first, which keeps the units a little busier.
          VI16 sides[2 * kPanelVectors];
          INFERREL_UNROLLED (int i = 0; i < 2 * kPanelVectors; ++i)
            sides[i] = in_order(hn::Add(weights[i / 2][i % 2], i % 2 == 0 ? high : low));
          INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v)
            own[v] = add_pairs(own[v], sides[2 * v], sides[2 * v + 1]);
        } else {
          INFERREL_UNROLLED (int v = 0; v < kPanelVectors; ++v)
            own[v] = add_pairs(add_pairs(own[v], weights[v][0], low), weights[v][1], high);
        }
      }
    }
  }
  INFERREL_UNROLLED (int i = 0; i < kSums; ++i) {
    const int64_t column = i % kPanelVectors * kLanes;
    const VF32 scaled = hn::Mul(hn::ConvertTo(df, totals[i]), hn::LoadU(df, piece.header->scales + column));
    const VF32 earlier = hn::LoadU(df, before + i / kPanelVectors * before_stride + column);
    hn::StoreU(hn::MulAdd(scaled, hn::Set(df, *terms(i)), earlier), df, sums + i * kLanes);
  }
}

/// Within 2e-6 of the exact form, far below what the next product rounds away, at a third of its cost.
HWY_INLINE VF32 quick_gelu(VF32 x) {
  const VF32 size = hn::Abs(x);
  const VF32 near = hn::Min(size, hn::Set(df, 5.0F));
  // The eighth root of the normal distribution's tail, by a minimax fit.
  VF32 tail =
      polynomial(near, {0.91700519F, -0.091496979F, -0.031714533F, -0.0011117437F, 0.0019403907F, -0.00019098992F});
  INFERREL_UNROLLED (int i = 0; i < 3; ++i) tail = hn::Mul(tail, tail);
  return hn::NegMulAdd(near, tail, hn::Mul(hn::Add(x, size), hn::Set(df, 0.5F)));
}

/// Turns the sums of some rows into the task's result, from `column` on.
HWY_NOINLINE void finish(const TileTask& task, const Kernels& kernels, int64_t first, int64_t count, int64_t column,
                         float* sums) {
  if (task.activation == Activation::gelu) {
#pragma GCC unroll 2
    for (int64_t i = 0; i < count * kPanelRows; i += kLanes)
      hn::StoreU(quick_gelu(hn::LoadU(df, sums + i)), df, sums + i);
  } else if (task.activation != Activation::identity) {
    kernels.activate(task.activation, sums, count * kPanelRows, sums);
  }
  const VF32 scale = hn::Set(df, task.scale);
  const int64_t columns = std::min(kPanelRows, task.out.width - column);
  const Rows factors = task.factors;
  const Rows residual = task.residual;
  const Rows out = task.out;
  for (int64_t row = first; row < first + count; ++row, sums += kPanelRows) {
    for_each_vector(columns, [&](auto at) HWY_ATTR {
      VF32 value = at.load(sums);
      if (factors.data) value = hn::Mul(value, at.load(factors.row(row) + column));
      value = hn::Mul(value, scale);
      at.store(residual.data ? hn::Add(value, at.load(residual.row(row) + column)) : value, out.row(row) + column);
    });
  }
}

/// Rows are too far apart for the processor's own prefetcher.
HWY_INLINE void fetch_tile(const Rows& rows, int64_t first, int64_t column) {
  if (!rows.data) return;
  INFERREL_UNROLLED (int row = 0; row < kTile; ++row) prefetch(rows.row(first + row), 4 * column, 4 * kPanelRows);
}

/// A piece stays in the first-level cache while all rows pass by. Rows past the last, up to a whole tile, are computed
/// from whatever their room holds.
template <class Line>
void multiply(const TileTask& task, const Kernels& kernels) {
  HWY_ALIGN float bias[kTileRows] = {};
  if (task.bias) std::copy_n(task.bias, task.out.width, bias);
  constexpr bool kExpands = !std::is_same_v<Line, WordLine>;
  alignas(kCacheLine) WordLine expanded[kExpands ? kChunk / kLine : 1];
  const int64_t rows = task.out.count;
  const std::byte* next = task.panel;
  for (int64_t first = 0; first < task.width; first += kChunk) {
    const int64_t lines = ceil_div(std::min(kChunk, task.width - first), kLine);
    const int64_t bytes = sizeof(PieceHeader) + lines * sizeof(Line);
    const bool ends = first + kChunk >= task.width;
    for (int64_t column = 0; column < kTileRows; column += kPanelRows) {
      const auto* header = reinterpret_cast<const PieceHeader*>(std::exchange(next, next + bytes));
      if (column >= task.out.width) continue;
      const Piece<Line> stored{header, reinterpret_cast<const Line*>(header + 1), lines};
      Piece<WordLine> piece{header, expanded, lines};
      if constexpr (!kExpands) piece = stored;
      const bool is_last = ends && column + kPanelRows == kTileRows;
      Fetcher fetcher{is_last && task.next_panel ? task.next_panel : next,
                      ceil_div(bytes, ceil_div(rows, kTile) * lines)};
      float* const sums = task.sums + column * round_up(rows, kTileRows);
      TileRows x = task.input;
      x.values += first * sizeof(int16_t);
      x.scales += first / kChunk * 2;
      for (int64_t top = 0; top < rows; top += kTileRows) {
        const int64_t count = std::min(kTileRows, rows - top);
        for (int64_t row = top; row < top + count; row += kTile) {
          if (ends && rows > 1) {
            fetch_tile(task.out, row, column);
            fetch_tile(task.residual, row, column);
          }
          float* own = sums + row * kPanelRows;
          const float* before = first == 0 ? bias + column : own;
          const int64_t before_stride = first == 0 ? 0 : kPanelRows;
          if (row + 1 == rows) {
            multiply_tile<1>(stored, x, before, before_stride, own, fetcher);
          } else if (kExpands && row == 0) {
            multiply_tile<kTile>(stored, x, before, before_stride, own, fetcher, +expanded);
          } else {
            multiply_tile<kTile>(piece, x, before, before_stride, own, fetcher);
          }
          x.values += kTile * x.stride;
          x.scales += kTile * x.scale_count;
        }
        if (ends) finish(task, kernels, top, count, column, sums + top * kPanelRows);
      }
    }
  }
}

template <class Line>
constexpr TileFormat kFormat{2, kChunk, kChunk, 2, convert, panel_bytes<Line>, pack<Line>, multiply<Line>};

}  // namespace

const TileFormat* word_format(TensorType type) {
  if (!kWordsAreFaster) return nullptr;
  // Narrower codes are faster in the products of their own type.
  return is_float(type) ? &kFormat<WordLine> : type == TensorType::q8_0 ? &kFormat<ByteLine> : nullptr;
}

}  // namespace inferrel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

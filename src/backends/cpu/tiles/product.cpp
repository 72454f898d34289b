// A panel of weights times many rows. A chunk of the panel stays in the first-level cache while blocks of rows pass
// by. The vector units finish each block while the matrix unit works on the next.

#include <cmath>
#include <numbers>

#include "backends/cpu/tiles/amx.h"

#if INFERREL_HAS_AMX
namespace inferrel::cpu::amx {
namespace {

/// For activations of the form relu(x) - dip(|x|): the dip as 16 cubic pieces. It is within 1e-4, far below what the
/// next product rounds away, at a third of the cost of the exact form.
struct alignas(kLine) Dip {
  float terms[4][kLanes]{};
  float pieces_per_unit;

  Dip(double reach, double (*dip)(double)) : pieces_per_unit(static_cast<float>(kLanes / reach)) {
    for (int piece = 0; piece < kLanes; ++piece) {
      // The cubic through the piece's ends and quarters.
      const auto at = [&](double place) { return dip((piece + place) * reach / kLanes); };
      const double a = at(0), b = at(0.25), c = at(0.75), d = at(1);
      terms[0][piece] = static_cast<float>(a);
      terms[1][piece] = static_cast<float>((-19 * a + 24 * b - 8 * c + 3 * d) / 3);
      terms[2][piece] = static_cast<float>((32 * a - 56 * b + 40 * c - 16 * d) / 3);
      terms[3][piece] = static_cast<float>((-16 * a + 32 * b - 32 * c + 16 * d) / 3);
    }
  }
};

const Dip* dip_of(Activation function) {
  static const Dip gelu(5.5, [](double x) { return x * std::erfc(x / std::numbers::sqrt2) / 2; });
  static const Dip silu(12.5, [](double x) { return x / (1 + std::exp(x)); });
  return function == Activation::gelu ? &gelu : function == Activation::silu ? &silu : nullptr;
}

HWY_PUSH_ATTRIBUTES(INFERREL_AMX_TARGET)

/// NaN stays, being the second operand.
HWY_INLINE __m512 relu(__m512 x) { return _mm512_max_ps(_mm512_setzero_ps(), x); }

HWY_INLINE __m512 dipped(const Dip& dip, __m512 x) {
  const __m512 place = _mm512_min_ps(_mm512_abs_ps(x) * _mm512_set1_ps(dip.pieces_per_unit), _mm512_set1_ps(15.9999F));
  const __m512i piece = _mm512_cvttps_epi32(place);
  const __m512 within = _mm512_reduce_ps(place, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
  __m512 sum = _mm512_permutexvar_ps(piece, _mm512_load_ps(dip.terms[3]));
#pragma GCC unroll 3
  for (int term = 2; term >= 0; --term)
    sum = _mm512_fmadd_ps(sum, within, _mm512_permutexvar_ps(piece, _mm512_load_ps(dip.terms[term])));
  return relu(x) - sum;
}

/// A row of a block.
struct Pair {
  __m512 low, high;
};

template <bool Integers>
class Multiplication {
 public:
  HWY_INLINE Multiplication(const TileTask& task, const Kernels& kernels, float* block)
      : task_(task),
        kernels_(kernels),
        dip_(dip_of(task.activation)),
        block_(block),
        lines_(kFormat.lines(task.width)),
        low_lanes_(lanes_before(task.out.width, 0)),
        high_lanes_(lanes_before(task.out.width, kLanes)),
        bias_(task.bias ? load(task.bias) : Pair{}) {}

  HWY_INLINE void run() {
    const int64_t blocks = ceil_div(task_.out.count, kTileRows);
    const int64_t lines_to_fetch = task_.next_panel ? ceil_div(kStepBytes / kLine, blocks) : 0;
    const std::byte* ahead = task_.next_panel;
    for (int64_t chunk = 0; chunk * kChunkLines < lines_; ++chunk) {
      const int64_t steps = HWY_MIN(kChunkLines, lines_ - chunk * kChunkLines);
      const int64_t rows_in_step = ceil_div(kTileRows, steps);
      for (int64_t first = 0; first < task_.out.count; first += kTileRows) {
        const std::byte* x = task_.input.values + first * task_.input.stride + chunk * kChunkLines * kLine;
        const std::byte* weights = task_.panel + chunk * kChunkLines * kStepBytes;
        clear_sums();
        for (int64_t step = 0; step < steps; ++step) {
          multiply_line(x + step * kLine, weights + step * kStepBytes);
          for (int64_t line = 0; line < lines_to_fetch; ++line, ahead += kLine) _mm_prefetch(ahead, _MM_HINT_T1);
          finish_rows(rows_in_step);
        }
        store_sums(block_, kTileRows);
        chunk_ = chunk;
        row_ = first;
        end_ = HWY_MIN(first + kTileRows, task_.out.count);
      }
    }
    finish_rows(kTileRows);
  }

 private:
  static constexpr TileFormat kFormat = Integers ? kIntegers : kFloats;
  static constexpr int64_t kChunkLines = kChunkValues * kFormat.value_bytes / kLine;

  HWY_INLINE void multiply_line(const std::byte* x, const std::byte* weights) const {
    const int64_t stride = task_.input.stride;
    _tile_stream_loadd(4, x, stride);
    _tile_loadd(6, weights, kLine);
    _tile_loadd(7, weights + kTileBytes, kLine);
    _tile_stream_loadd(5, x + 16 * stride, stride);
    if constexpr (Integers) {
      _tile_dpbssd(0, 4, 6);
      _tile_dpbssd(1, 4, 7);
      _tile_dpbssd(2, 5, 6);
      _tile_dpbssd(3, 5, 7);
    } else {
      _tile_dpbf16ps(0, 4, 6);
      _tile_dpbf16ps(1, 4, 7);
      _tile_dpbf16ps(2, 5, 6);
      _tile_dpbf16ps(3, 5, 7);
    }
  }

  HWY_INLINE Pair load(const float* row) const {
    return {_mm512_maskz_loadu_ps(low_lanes_, row), _mm512_maskz_loadu_ps(high_lanes_, row + kLanes)};
  }

  /// Adds a row of the last block to what earlier chunks gave.
  HWY_INLINE Pair accumulated(Pair before) const {
    const float* own = block_ + row_ % kTileRows * kTileRows;
    if constexpr (!Integers) return {before.low + _mm512_load_ps(own), before.high + _mm512_load_ps(own + kLanes)};
    const auto* scales = reinterpret_cast<const float*>(task_.panel + lines_ * kStepBytes) + chunk_ * kTileRows;
    const __m512 scale = _mm512_set1_ps(task_.input.scales[row_ * task_.input.scale_count + chunk_]);
    return {_mm512_fmadd_ps(_mm512_cvtepi32_ps(_mm512_load_si512(own)) * scale, _mm512_loadu_ps(scales), before.low),
            _mm512_fmadd_ps(_mm512_cvtepi32_ps(_mm512_load_si512(own + kLanes)) * scale,
                            _mm512_loadu_ps(scales + kLanes), before.high)};
  }

  HWY_INLINE Pair activated(Pair x, float* spare) const {
    if (task_.activation == Activation::identity) return x;
    if (dip_) return {dipped(*dip_, x.low), dipped(*dip_, x.high)};
    if (task_.activation == Activation::relu) return {relu(x.low), relu(x.high)};
    _mm512_store_ps(spare, x.low);
    _mm512_store_ps(spare + kLanes, x.high);
    kernels_.activate(task_.activation, spare, kTileRows, spare);
    return {_mm512_load_ps(spare), _mm512_load_ps(spare + kLanes)};
  }

  HWY_INLINE void finish_rows(int64_t count) {
    const bool ends = chunk_ == task_.input.scale_count - 1;
    for (const int64_t end = HWY_MIN(row_ + count, end_); row_ < end; ++row_) {
      float* sums = task_.sums + row_ * kTileRows;
      Pair x = accumulated(chunk_ == 0 ? bias_ : Pair{_mm512_load_ps(sums), _mm512_load_ps(sums + kLanes)});
      if (!ends) {
        _mm512_store_ps(sums, x.low);
        _mm512_store_ps(sums + kLanes, x.high);
        continue;
      }
      x = activated(x, sums);
      if (task_.factors.data) {
        const Pair factors = load(task_.factors.row(row_));
        x = {x.low * factors.low, x.high * factors.high};
      }
      if (task_.scale != 1) x = {x.low * task_.scale, x.high * task_.scale};
      if (task_.residual.data) {
        const Pair residual = load(task_.residual.row(row_));
        x = {x.low + residual.low, x.high + residual.high};
        fetch_later_row(task_.residual);
      }
      _mm512_mask_storeu_ps(task_.out.row(row_), low_lanes_, x.low);
      _mm512_mask_storeu_ps(task_.out.row(row_) + kLanes, high_lanes_, x.high);
      fetch_later_row(task_.out);
    }
  }

  /// Rows are too far apart for the processor's own prefetcher. After the last block comes the next panel's first.
  HWY_INLINE void fetch_later_row(const Rows& rows) const {
    const int64_t later = row_ + kTileRows;
    const float* place = later < rows.count ? rows.row(later) : rows.row(later - rows.count) + kTileRows;
    _mm_prefetch(place, _MM_HINT_T1);
    _mm_prefetch(place + kLanes, _MM_HINT_T1);
  }

  const TileTask task_;
  const Kernels& kernels_;
  const Dip* dip_;
  float* block_;
  int64_t lines_;
  __mmask16 low_lanes_, high_lanes_;
  Pair bias_;
  // Which chunk `block_` is of, and its rows that are still to finish.
  int64_t chunk_ = 0;
  int64_t row_ = 0;
  int64_t end_ = 0;
};

template <bool Integers>
HWY_INLINE void multiply(const TileTask& task, const Kernels& kernels) {
  alignas(kLine) float block[kTileRows * kTileRows];
  _tile_loadconfig(kTileShapes.data());
  Multiplication<Integers>(task, kernels, block).run();
  _tile_release();
}

HWY_POP_ATTRIBUTES
}  // namespace

HWY_PUSH_ATTRIBUTES(INFERREL_AMX_TARGET)
void multiply_floats(const TileTask& task, const Kernels& kernels) { multiply<false>(task, kernels); }
void multiply_integers(const TileTask& task, const Kernels& kernels) { multiply<true>(task, kernels); }
HWY_POP_ATTRIBUTES

}  // namespace inferrel::cpu::amx
#endif

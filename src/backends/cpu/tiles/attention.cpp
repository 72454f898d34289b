// Attention of one head, in BF16, with a running softmax over chunks of keys.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/cpu/tiles/amx.h"

#if INFERREL_HAS_AMX
namespace inferrel::cpu::amx {
namespace {

constexpr int64_t kChunkKeys = 256;
constexpr int64_t kScoreStride = kChunkKeys + kLanes;
/// These share each chunk of keys and values while it is in cache.
constexpr int64_t kGroupQueries = 256;

/// Where things lie in the scratch memory, counted in floats. Each is a whole number of cache lines.
struct Layout {
  Layout(int64_t key_count, int64_t head_width)
      : keys(round_up(key_count, kTileRows)), width(round_up(head_width, kTileRows)) {}

  int64_t keys;
  int64_t width;
  int64_t key_panels = 0;
  int64_t value_panels = keys * width / 2;
  int64_t rows = keys * width;  ///< Queries, or keys on their way into a panel.
  int64_t mixed = rows + kGroupQueries * width / 2;
  int64_t totals = mixed + kGroupQueries * width;  ///< A vector for each query.
  int64_t largest = totals + kGroupQueries * kLanes;
  int64_t scores = largest + kGroupQueries;
  int64_t centre = scores + kTileRows * kScoreStride;
  int64_t end = centre + width;
};

HWY_PUSH_ATTRIBUTES(INFERREL_AMX_TARGET)

/// 2^x for x <= 0, within 1e-4 of itself. It stays far above the subnormals, which are slow.
HWY_INLINE __m512 power_of_two(__m512 x) {
  x = _mm512_max_ps(_mm512_set1_ps(-60), x);
  const __m512 rest = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  __m512 sum = _mm512_fmadd_ps(_mm512_set1_ps(0.0770680F), rest, _mm512_set1_ps(0.2276436F));
  sum = _mm512_fmadd_ps(sum, rest, _mm512_set1_ps(0.6951173F));
  return _mm512_scalef_ps(_mm512_fmadd_ps(sum, rest, _mm512_set1_ps(1)), x);
}

/// Adds 32 rows times a panel to the sums.
HWY_INLINE void multiply_lines(const std::byte* rows, int64_t stride, const std::byte* panel, int64_t lines) {
  for (int64_t line = 0; line < lines; ++line, rows += kLine, panel += kStepBytes) {
    _tile_loadd(4, rows, stride);
    _tile_stream_loadd(6, panel, kLine);
    _tile_dpbf16ps(0, 4, 6);
    _tile_stream_loadd(7, panel + kTileBytes, kLine);
    _tile_dpbf16ps(1, 4, 7);
    _tile_loadd(5, rows + 16 * stride, stride);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
}

class Head {
 public:
  Head(const BlockTask& task, float* scratch) : task_(task), at_(task.keys.count, task.keys.width), scratch_(scratch) {}

  /// Less their mean, which a softmax ignores, and which in trained models can be far larger than their differences.
  void pack_keys() const {
    const Rows& keys = task_.keys;
    float* centre = scratch_ + at_.centre;
    std::fill_n(centre, at_.width, 0.0F);
    const __m512 share = _mm512_set1_ps(1 / static_cast<float>(keys.count));
    for (int64_t row = 0; row < keys.count; ++row) {
      fetch_ahead(keys, row);
      for (int64_t i = 0; i < at_.width; i += kLanes)
        _mm512_store_ps(centre + i,
                        _mm512_fmadd_ps(load_before(keys.width, keys.row(row), i), share, _mm512_load_ps(centre + i)));
    }
    for (int64_t first = 0; first < keys.count; first += kTileRows) {
      for (int64_t row = 0; row < kTileRows; ++row) {
        const float* key = keys.row(HWY_MIN(first + row, keys.count - 1));
        for (int64_t i = 0; i < at_.width; i += 2 * kLanes) {
          _mm512_store_si512(row_bytes(row) + 2 * i,
                             to_bf16(load_before(keys.width, key, i) - _mm512_load_ps(centre + i),
                                     load_before(keys.width, key, i + kLanes) - _mm512_load_ps(centre + i + kLanes)));
        }
      }
      pack_floats({row_bytes(0), 2 * at_.width, nullptr, 0}, at_.width, key_panel(first));
    }
  }

  /// Here the sum runs over keys, so each line holds two of them, interleaved.
  void pack_values() const {
    const Rows& values = task_.values;
    const __m512i places = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const __m512i interleaving =
        _mm512_add_epi32(_mm512_mullo_epi32(places, _mm512_set1_epi32(0x10001)), _mm512_set1_epi32(16 << 16));
    for (int64_t key = 0; key < at_.keys; key += 2) {
      fetch_ahead(values, key);
      fetch_ahead(values, key + 1);
      for (int64_t i = 0; i < at_.width; i += kLanes) {
        const __m512i pair = to_bf16(load_before(key < values.count ? values.width : 0, values.row(key), i),
                                     load_before(key + 1 < values.count ? values.width : 0, values.row(key + 1), i));
        _mm512_store_si512(value_panel(i, key) + i / kLanes % 2 * kTileBytes + key % kTileRows / 2 * kLine,
                           _mm512_permutexvar_epi16(interleaving, pair));
      }
    }
  }

  void attend_group(int64_t first, int64_t count) const {
    const Rows& queries = task_.queries;
    const __m512 scale = _mm512_set1_ps(task_.scale * std::numbers::log2e_v<float>);
    for (int64_t row = 0; row < count; ++row) {
      const float* query = queries.row(first + row);
      fetch_ahead(queries, first + row);
      for (int64_t i = 0; i < at_.width; i += 2 * kLanes) {
        _mm512_store_si512(row_bytes(row) + 2 * i, to_bf16(load_before(queries.width, query, i) * scale,
                                                           load_before(queries.width, query, i + kLanes) * scale));
      }
    }
    for (int64_t key = 0; key < task_.keys.count; key += kChunkKeys) {
      for (int64_t row = 0; row < count; row += kTileRows)
        attend_chunk(first, row, HWY_MIN(kTileRows, count - row), key, HWY_MIN(kChunkKeys, task_.keys.count - key));
    }
    for (int64_t row = 0; row < count; ++row) {
      fetch_ahead(task_.out, first + row);
      const __m512 factor =
          _mm512_set1_ps(1 / _mm512_reduce_add_ps(_mm512_load_ps(scratch_ + at_.totals + row * kLanes)));
      for (int64_t i = 0; i < task_.out.width; i += kLanes)
        _mm512_mask_storeu_ps(task_.out.row(first + row) + i, lanes_before(task_.out.width, i),
                              _mm512_load_ps(mixed(row) + i) * factor);
    }
  }

 private:
  std::byte* bytes(int64_t offset) const { return reinterpret_cast<std::byte*>(scratch_ + offset); }
  std::byte* row_bytes(int64_t row) const { return bytes(at_.rows) + 2 * row * at_.width; }
  std::byte* key_panel(int64_t first) const { return bytes(at_.key_panels) + 2 * first * at_.width; }
  std::byte* value_panel(int64_t column, int64_t key) const {
    return bytes(at_.value_panels) + (column / kTileRows * (at_.keys / kTileRows) + key / kTileRows) * kStepBytes;
  }
  float* mixed(int64_t row) const { return scratch_ + at_.mixed + row * at_.width; }

  /// A head's rows are too far apart for the processor's own prefetcher.
  static void fetch_ahead(const Rows& rows, int64_t row) {
    for (int64_t i = 0; i < rows.width && row + 12 < rows.count; i += kLanes)
      _mm_prefetch(rows.row(row + 12) + i, _MM_HINT_T0);
  }

  void attend_chunk(int64_t group, int64_t first, int64_t count, int64_t first_key, int64_t keys) const {
    float* scores = scratch_ + at_.scores;
    finish_writing();
    for (int64_t key = 0; key < keys; key += kTileRows) {
      clear_sums();
      multiply_lines(row_bytes(first), 2 * at_.width, key_panel(first_key + key), at_.width / kTileRows);
      store_sums(scores + key, kScoreStride);
    }
    // In separate loops, so that no row's long chain of latencies holds up the next.
    float largest[kTileRows];
    for (int64_t row = 0; row < count; ++row)
      largest[row] = settle(scores + row * kScoreStride, group + first + row, first_key, keys);
    for (int64_t row = 0; row < count; ++row)
      weigh(scores + row * kScoreStride, first + row, largest[row], first_key == 0, keys);
    finish_writing();
    for (int64_t column = 0; column < at_.width; column += kTileRows) {
      float* sums = mixed(first) + column;
      if (first_key == 0) {
        clear_sums();
      } else {
        _tile_loadd(0, sums, 4 * at_.width);
        _tile_loadd(1, sums + kLanes, 4 * at_.width);
        _tile_loadd(2, sums + 16 * at_.width, 4 * at_.width);
        _tile_loadd(3, sums + 16 * at_.width + kLanes, 4 * at_.width);
      }
      multiply_lines(bytes(at_.scores), 4 * kScoreStride, value_panel(column, first_key), ceil_div(keys, kTileRows));
      store_sums(sums, at_.width);
    }
  }

  /// Adds a query's bias, rules out the keys that pad the last panel, and gives the largest score.
  HWY_INLINE float settle(float* scores, int64_t query, int64_t first_key, int64_t keys) const {
    const __m512 to_twos = _mm512_set1_ps(std::numbers::log2e_v<float>);
    for (int64_t i = 0; task_.bias.data && i < keys; i += kLanes) {
      const __mmask16 lanes = lanes_before(keys, i);
      __m512 bias = _mm512_maskz_loadu_ps(lanes, task_.bias.row(query) + first_key + i);
      if (task_.regions) {
        const __mmask16 apart = _mm512_cmpneq_epi32_mask(_mm512_maskz_loadu_epi32(lanes, task_.regions + first_key + i),
                                                         _mm512_set1_epi32(task_.regions[query]));
        bias = _mm512_mask_add_ps(bias, apart, bias, _mm512_set1_ps(op::BlockAttention::kApart));
      }
      _mm512_store_ps(scores + i, _mm512_fmadd_ps(bias, to_twos, _mm512_load_ps(scores + i)));
    }
    const __m512 never = _mm512_set1_ps(-INFINITY);
    for (int64_t i = keys / kLanes * kLanes; i < round_up(keys, kTileRows); i += kLanes)
      _mm512_store_ps(scores + i, _mm512_mask_load_ps(never, lanes_before(keys, i), scores + i));
    __m512 largest = never;
    for (int64_t i = 0; i < keys; i += 2 * kLanes)
      largest = _mm512_max_ps(largest, _mm512_max_ps(_mm512_load_ps(scores + i), _mm512_load_ps(scores + i + kLanes)));
    return _mm512_reduce_max_ps(largest);
  }

  /// Overwrites a query's scores with its weights in BF16, and brings its earlier sums to their scale.
  HWY_INLINE void weigh(float* scores, int64_t row, float largest, bool starts, int64_t keys) const {
    float& earlier = scratch_[at_.largest + row];
    float* totals = scratch_ + at_.totals + row * kLanes;
    __m512 total = _mm512_setzero_ps();
    if (!starts) {
      largest = std::max(largest, earlier);
      const __m512 factor = power_of_two(_mm512_set1_ps(earlier - largest));
      total = _mm512_load_ps(totals) * factor;
      for (float *sums = mixed(row), *end = sums + at_.width; sums != end; sums += kLanes)
        _mm512_store_ps(sums, _mm512_load_ps(sums) * factor);
    }
    earlier = largest;
    for (int64_t i = 0; i < keys; i += 2 * kLanes) {
      const __m512 low = power_of_two(_mm512_load_ps(scores + i) - largest);
      const __m512 high = power_of_two(_mm512_load_ps(scores + i + kLanes) - largest);
      total += low + high;
      _mm512_store_si512(scores + i / 2, to_bf16(low, high));
    }
    _mm512_store_ps(totals, total);
  }

  const BlockTask task_;
  const Layout at_;
  float* const scratch_;
};

HWY_POP_ATTRIBUTES
}  // namespace

int64_t attention_scratch(int64_t keys, int64_t head_width) { return Layout(keys, head_width).end; }

HWY_PUSH_ATTRIBUTES(INFERREL_AMX_TARGET)
HWY_FLATTEN void attend(const BlockTask& task, float* scratch) {
  const Head head(task, scratch);
  head.pack_keys();
  head.pack_values();
  _tile_loadconfig(kTileShapes.data());
  for (int64_t first = 0; first < task.queries.count; first += kGroupQueries)
    head.attend_group(first, HWY_MIN(kGroupQueries, task.queries.count - first));
  _tile_release();
}
HWY_POP_ATTRIBUTES

}  // namespace inferrel::cpu::amx
#endif

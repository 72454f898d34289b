#pragma once

// A warp's attention for sixteen queries, one unit of keys at a time.

#include "backends/cuda/kernels/key_units.cuh"

namespace inferrel::cuda {

inline constexpr int kTileQueries = 16;
inline constexpr float kLog2E = 1.44269504F;

/// Sixteen of the queries that share a head of keys: those of a token's group, then the next token's.
struct QueryTile {
  const Attending& a;
  Attended sequence;
  int kv_head;
  int first;
  int count;

  /// A query past the end stands for the last.
  __device__ int place(int query) const { return first + min(query, count - 1); }
  __device__ int token(int query) const { return static_cast<int>(place(query) * a.group_inverse >> 32); }
  __device__ int head(int query) const { return (kv_head - token(query)) * a.group + place(query); }
  __device__ int row(int query) const { return sequence.first_row + token(query); }
  __device__ int position(int query) const { return sequence.position + token(query); }
};

/// A tile's rounded queries in shared memory: for each step, the first operands of two products; then the exponents.
struct RoundedQueries {
  uint4* runs;

  static constexpr int pieces_for(const UnitLayout& layout) { return 2 * layout.key_steps * kLanes + kTileQueries / 4; }
  __device__ int* exponents(const UnitLayout& layout) const {
    return reinterpret_cast<int*>(runs + 2 * layout.key_steps * kLanes);
  }

  __device__ void write(const Attending& a, const UnitLayout& layout, const QueryTile& tile, int query) const {
    const Head head(a.queries, tile.row(query), tile.head(query));
    const int exponent = fit_head(head, layout.key_steps, [&](int first, const Values<4>& four) {
      if (first < 0) return;
      const uint2 halves = to_halves(four);
      auto* const out =
          reinterpret_cast<Half2*>(runs + (first / 32 * 2 + first / 4 % 2) * kLanes + query % 8 * 4 + first % 32 / 8) +
          query / 8;
      out[0] = halves.x;
      out[2] = halves.y;
    });
    if (own_lane() == 0) exponents(layout)[query] = exponent;
  }
};

/// Part of a softmax: its largest score in powers of two, its sum of shares under that, and one weighted sum of values.
struct Partial {
  float largest;
  float total;
  float sum;
};

inline constexpr float kNoScore = -1e30F;

__device__ inline float final_value(const Attending& a, int head, const Partial& all) {
  return all.sum * __fdividef(1, all.total + (a.sinks ? quick_exp2(a.sinks[head] * kLog2E - all.largest) : 0));
}

/// Lane 4 g + t works for queries g and g + 8, and sums columns 2 t and 2 t + 1 of each of kTiles tiles of values.
template <int kTiles>
class TileAttention {
  /// Of values in a slab, and of keys that are read at once.
  static constexpr int kSteps = kTiles / 4;

 public:
  __device__ TileAttention(const Attending& a, const UnitLayout& layout, const QueryTile& tile, RoundedQueries queries,
                           int slab)
      : a_(a),
        layout_(layout),
        tile_(tile),
        queries_(queries.runs),
        first_step_(slab * kSteps),
        shared_begin_(a.first_key(tile.position(kTileQueries - 1))),
        shared_end_(a.end_key(tile.sequence, tile.position(0))) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int exponent = queries.exponents(layout)[min(query(half), tile.count - 1)];
      factors_[half] = a.scale * (a.changes_scores() ? 1 : kLog2E) * power_of_two(exponent);
    }
  }

  __device__ static int query(int half) { return own_lane() / 4 + 8 * half; }

  /// A query's result does not change if it sees none of the unit's keys, so it does not depend on its neighbours.
  __device__ void add_unit(const uint4* unit, int first_key) {
    const uint4 exponents = unit[layout_.exponents_offset() + own_lane() % 4];
    float scores[4][4] = {};
    score(unit, scores);
    const bool is_plain = !a_.changes_scores() && first_key >= shared_begin_ && first_key + kUnitKeys <= shared_end_ &&
                          !__any_sync(kAllLanes, exponents.x | exponents.y | exponents.z | exponents.w);
    Octet shares[2];
    if (is_plain) {
      shares[0] = weigh<true>(scores, 0, exponents, first_key);
      shares[1] = weigh<true>(scores, 1, exponents, first_key);
    } else {
      shares[0] = weigh<false>(scores, 0, exponents, first_key);
      shares[1] = weigh<false>(scores, 1, exponents, first_key);
    }
    // A slot past the end may hold NaN, which even a share of 0 would spread.
    const int left = tile_.sequence.length - first_key - 2 * (own_lane() % 4);
    const auto mask = [&](int run) { return left - 8 * run >= 2 ? ~0U : left - 8 * run == 1 ? 0xFFFFU : 0U; };
    const auto add_masked = [&](int i, const Octet& all) {
      multiply_add(sums_[i], shares[0], shares[1],
                   Octet{all.x & mask(0), all.y & mask(1), all.z & mask(2), all.w & mask(3)});
    };
    const uint4* values = unit + layout_.values_offset() + first_step_ * layout_.value_step_pieces;
    const int last = layout_.value_steps - first_step_ - 1;
    if (a_.values.in_bytes) {
#pragma unroll
      for (int i = 0; i < kTiles; ++i) {
        const uint4* step = values + min(i / 4, last) * kByteStep;
        add_masked(i, scaled_codes(step, i % 4, step[kStepCodes + own_lane() % 4]));
      }
    } else if (first_key + kUnitKeys <= tile_.sequence.length && last >= kSteps - 1) {
#pragma unroll
      for (int i = 0; i < kTiles; ++i) multiply_add(sums_[i], shares[0], shares[1], values[i * kLanes + own_lane()]);
    } else {
#pragma unroll
      for (int i = 0; i < kTiles; ++i)
        add_masked(i, values[min(i / 4, last) * kHalfStep + i % 4 * kLanes + own_lane()]);
    }
  }

  /// Calls body(query, largest, total, for_each_pair) for those of the lane's queries that exist. for_each_pair(f)
  /// calls f(column within the slab, its sum, the next column's sum).
  template <class Body>
  __device__ void for_each_result(const Body& body) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float total = lane_sum<4>(totals_[half]);
      if (query(half) >= tile_.count) continue;
      body(query(half), largest_[half], total, [&](const auto& column_body) {
#pragma unroll
        for (int i = 0; i < kTiles; ++i)
          column_body(8 * i + 2 * (own_lane() % 4), sums_[i][2 * half], sums_[i][2 * half + 1]);
      });
    }
  }

 private:
  /// The lane's eight bytes of a run of a step.
  __device__ static Octet scaled_codes(const uint4* step, int run, const Octet& scales) {
    const uint2 codes = reinterpret_cast<const uint2*>(step)[run * kLanes + own_lane()];
    return {times(signed_bytes(codes.x, false), scales.x), times(signed_bytes(codes.x, true), scales.y),
            times(signed_bytes(codes.y, false), scales.z), times(signed_bytes(codes.y, true), scales.w)};
  }

  /// key_of(step, run) gives the lane's octet.
  template <int kCount, class KeyOf>
  __device__ void score_steps(int first, float (&scores)[4][4], const KeyOf& key_of) const {
    Octet read[4 * kCount];
#pragma unroll
    for (int i = 0; i < 4 * kCount; ++i) read[i] = key_of(first + i / 4, i % 4);
#pragma unroll
    for (int i = 0; i < 8 * kCount; ++i) {
      const uint4 query = queries_[(2 * first + i / 4) * kLanes + own_lane()];
      const Octet& key = read[i / 8 * 4 + i % 4];
      multiply_add(scores[i % 4], uint2{query.x, query.z}, uint2{query.y, query.w},
                   i / 4 % 2 ? uint2{key.z, key.w} : uint2{key.x, key.y});
    }
  }

  template <class KeyOf>
  __device__ void score_all(float (&scores)[4][4], const KeyOf& key_of) const {
    int step = 0;
#pragma unroll 1
    for (; step + kSteps <= layout_.key_steps; step += kSteps) score_steps<kSteps>(step, scores, key_of);
#pragma unroll 1
    for (; step < layout_.key_steps; ++step) score_steps<1>(step, scores, key_of);
  }

  __device__ void score(const uint4* unit, float (&scores)[4][4]) const {
    if (!a_.keys.in_bytes) {
      return score_all(
          scores, [&, own = unit + own_lane()](int step, int run) { return (own + step * kHalfStep)[run * kLanes]; });
    }
    score_all(scores, [&](int step, int run) {
      const uint4* first = unit + step * kByteStep;
      const Half2 scale =
          twice(reinterpret_cast<const Half2*>(first + kStepCodes)[own_lane() / 4 * 2 + run / 2], run % 2);
      return scaled_codes(first, run, {scale, scale, scale, scale});
    });
  }

  /// Turns one query's scores into shares of the stored values, and fades its sums to match.
  template <bool kPlain>
  __device__ Octet weigh(const float (&scores)[4][4], int half, const uint4& exponents, int first_key) {
    const auto exponent = [&](bool of_value, int i) -> int {
      return (of_value ? (i < 4 ? exponents.z : exponents.w) : (i < 4 ? exponents.x : exponents.y)) >> i % 4 * 8 & 0x7F;
    };
    float weights[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) weights[i] = scores[i / 2][2 * half + i % 2] * factors_[half];
    if constexpr (!kPlain) {
      const int position = tile_.position(query(half));
      const auto key = [&](int i) { return first_key + i / 2 * 8 + own_lane() % 4 * 2 + i % 2; };
#pragma unroll
      for (int i = 0; i < 8; ++i) weights[i] *= power_of_two(exponent(false, i));
      if (a_.changes_scores()) {
        const int head = tile_.head(query(half));
#pragma unroll
        for (int i = 0; i < 8; ++i) weights[i] = a_.changed(weights[i], head, position, key(i)) * kLog2E;
      }
      const int begin = a_.first_key(position);
      const int end = a_.end_key(tile_.sequence, position);
      // A value's exponent joins its share, which keeps the shares within F16 however large the values are.
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        weights[i] = key(i) >= begin && key(i) < end ? weights[i] + static_cast<float>(exponent(true, i)) : -INFINITY;
      }
    }
    float largest = largest_[half];
#pragma unroll
    for (const float weight : weights) largest = fmaxf(largest, weight);
    largest = lane_max<4>(largest);
    const float fade = quick_exp2(largest_[half] - largest);
    largest_[half] = largest;
    totals_[half] *= fade;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      weights[i] = quick_exp2(weights[i] - largest);
      totals_[half] += kPlain ? weights[i] : weights[i] * power_of_two(-exponent(true, i));
    }
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) sums_[i / 2][2 * half + i % 2] *= fade;
    return {to_half2(weights[0], weights[1]), to_half2(weights[2], weights[3]), to_half2(weights[4], weights[5]),
            to_half2(weights[6], weights[7])};
  }

  const Attending& a_;
  const UnitLayout& layout_;
  const QueryTile& tile_;
  const uint4* queries_;
  int first_step_;
  int shared_begin_;  ///< With `shared_end_`: the keys that all the queries see.
  int shared_end_;
  float factors_[2];
  float largest_[2] = {kNoScore, kNoScore};
  float totals_[2] = {};
  float sums_[kTiles][4] = {};
};

}  // namespace inferrel::cuda

#pragma once

// What both kinds of attention share: which keys a query sees, what becomes of a score, and reading heads.

#include "backends/cuda/kernels/formulas.cuh"

namespace inferrel::cuda {

inline constexpr int kPagePositions = kPageTokens;

/// Queries, keys or values, with what was folded in.
struct Heads {
  DeviceRows rows;
  int width;
  bool in_bytes;  ///< Whether they are kept as Q8_0.
  DeviceNorm norm;
  DeviceRows angles;
  RopePairs pairs;
};

/// One head of one row. The whole warp makes it.
class Head {
 public:
  __device__ Head(const Heads& heads, int row, int head)
      : heads_(heads), values_(heads.rows.row(row) + head * heads.width), angles_(heads.angles.row(row)) {
    moments_ = heads.norm.moments([&](const auto& term) {
      float sum = 0;
      for (int first = 4 * own_lane(); first < heads.width; first += 4 * kLanes) {
        const Values<4> four = load<4>(values_ + first, heads.width - first);
#pragma unroll
        for (int i = 0; i < 4; ++i) sum += first + i < heads.width ? term(four.at[i]) : 0;
      }
      return lane_sum(sum);
    });
  }

  /// Zeros past the end.
  __device__ Values<4> four(int first) const {
    const int pairs = heads_.angles.width / 2;
    if (first >= 2 * pairs) return normalized(first);
    const bool halves = heads_.pairs == RopePairs::halves;
    const bool leads = first < pairs;
    const int pair = !halves ? first / 2 : leads ? first : first - pairs;
    const Values<4> cosines = load<4>(angles_ + pair, halves ? 4 : 2);
    const Values<4> sines = load<4>(angles_ + pairs + pair, halves ? 4 : 2);
    const Values<4> others = normalized(!halves ? first : leads ? first + pairs : pair);
    const Values<4> own = halves ? normalized(first) : others;
    Values<4> values;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values.at[i] = halves ? turned(own.at[i], others.at[i], cosines.at[i], sines.at[i], leads)
                            : turned(own.at[i], own.at[i ^ 1], cosines.at[i / 2], sines.at[i / 2], i % 2 == 0);
    }
    return values;
  }

 private:
  __device__ Values<4> normalized(int first) const {
    const Values<4> values = load<4>(values_ + first, heads_.width - first);
    return heads_.norm.span == 0 ? values : heads_.norm.apply(moments_, first, values);
  }

  const Heads& heads_;
  const float* values_;
  const float* angles_;
  Moments moments_;
};

/// One sequence's share of an attention.
struct Attended {
  int first_row;
  int rows;
  int position;  ///< Of its first row.
  int length;    ///< Of its keys and values.
  std::byte* const* table;
  std::byte* passing;  ///< In place of the table: its pages, end to end.
};

struct Attending {
  Heads queries, keys, values;
  DeviceRows out;
  Ragged axis;
  DeviceBatch batch;
  int state;
  bool from_start;  ///< Whether rows count from position 0, whatever the batch says.
  bool reads_encoder;
  std::byte* passing;  ///< Pages in working memory, for attention that keeps nothing.
  int heads;
  int kv_heads;
  int group;               ///< Query heads for each head of keys.
  uint64_t group_inverse;  ///< 2^32 over that, rounded up, since dividing is slow.
  int head_bytes;
  bool causal;
  int window;
  int chunk;
  float scale;
  float soft_cap;
  int reach;
  const float* distance_bias;
  const float* slopes;
  const float* sinks;
  const float* block_bias;  ///< With the next two, as in op::BlockAttention, whose blocks are the chunks.
  const int32_t* regions;
  int region_count;
  DeviceRows picks;  ///< If there are any, a query sees only these positions. For F32 pages alone.

  constexpr int64_t page_bytes() const { return int64_t{kv_heads} * head_bytes; }
  constexpr bool changes_scores() const { return soft_cap != 0 || slopes || distance_bias || block_bias; }

  constexpr Attended sequence(int index) const {
    const int first = axis.starts[index];
    const int rows = axis.length(index);
    const int position = from_start ? 0 : batch.sequences[index].position;
    const int length = reads_encoder ? batch.sequences[index].encoded : position + rows;
    if (passing)
      return {first, rows, position, length, nullptr, passing + (first / kPagePositions + index) * page_bytes()};
    return {first, rows, position, length, batch.table(index, state), nullptr};
  }

  /// One head's part of the page that has this position.
  constexpr std::byte* page(const Attended& sequence, int position, int kv_head) const {
    const int index = position / kPagePositions;
    return (passing ? sequence.passing + index * page_bytes() : sequence.table[index]) + kv_head * head_bytes;
  }

  __device__ int first_key(int position) const {
    return window ? max(position - window + 1, 0) : chunk ? position - position % chunk : 0;
  }
  __device__ int end_key(const Attended& sequence, int position) const {
    return min(sequence.length, causal   ? position + 1
                                : window ? position + window
                                : chunk  ? first_key(position) + chunk
                                         : sequence.length);
  }

  /// From the scaled dot product of the query and the key at these positions.
  __device__ float changed(float score, int head, int query, int key) const {
    const int distance = key - query;
    if (block_bias) score += block_bias[(head * chunk + query % chunk) * chunk + key % chunk];
    if (regions && regions[query % region_count] != regions[key % region_count]) score += op::BlockAttention::kApart;
    if (soft_cap != 0) score = soft_cap * tanhf(score / soft_cap);
    if (slopes) score -= slopes[head] * static_cast<float>(abs(distance));
    if (distance_bias) score += distance_bias[head * (2 * reach + 1) + reach + min(max(distance, -reach), reach)];
    return score;
  }
};

/// In an F32 page. Its value follows it.
__device__ inline float* key_at(const Attending& a, const Attended& sequence, int position, int kv_head) {
  return reinterpret_cast<float*>(a.page(sequence, position, kv_head)) +
         position % kPagePositions * (a.keys.width + a.values.width);
}

// picking.cu
/// Fills `step.out` as op::PickKeys says, from keys that are stored.
void pick_keys(const Attending& attending, DeviceRows weights, const Step& step);
// attention_f32.cu
int f32_head_bytes(const Heads& keys, const Heads& values);
void store_f32(const Attending& attending, const Step& step);
/// Also stores the keys and values, if there are any.
void attend_f32(const Attending& attending, const Step& step);
// attention_f16.cu
int f16_head_bytes(const Heads& keys, const Heads& values);
void store_f16(const Attending& attending, const Step& step);
/// Also stores the keys and values, if there are any.
void attend_f16(const Attending& attending, const Step& step);

}  // namespace inferrel::cuda

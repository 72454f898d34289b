// Attention on tensor cores. A prompt has queries enough to give each warp its own. With few queries the warps share
// out the keys instead, by their positions alone, and merge what they find. Values wider than a slab are done in
// several, each of which scores the keys again.

#include "backends/cuda/kernels/query_tile.cuh"
#include "base/error.h"

namespace inferrel::cuda {
namespace {

constexpr int kSpanKeys = kBlockWarps * kUnitKeys;
/// Spans this far apart belong to one block.
constexpr int kMostSpans = 32;

struct Task {
  explicit Task(const Attending& attending) : a(attending), layout(a.keys, a.values) {}

  Attending a;
  UnitLayout layout;
  int slabs = 0;
  int split_rows = 0;  ///< Sequences with up to so many rows have their keys shared out.
  int tiles = 0;       ///< Of queries, for the longest sequence that the kernel takes.
  int tile_queries = 0;
  bool stores = false;  ///< Whether the kernel stores each sequence's one new key and value.
  int spans = 0;
  Partial* partials = nullptr;
  unsigned* arrivals = nullptr;

  __device__ QueryTile tile(int sequence, int index, int kv_head) const {
    const Attended own = a.sequence(sequence);
    const int first = index * kTileQueries;
    return {a, own, kv_head, first, min(own.rows * a.group - first, kTileQueries)};
  }
};

/// A warp for each row's key or value of each head.
__global__ __launch_bounds__(kBlockThreads) void store_kernel(const __grid_constant__ Task task) {
  const Attending& a = task.a;
  const int row = blockIdx.x * kBlockWarps + own_warp();
  const Attended sequence = a.sequence(a.axis.sequence_of(row));
  take_turn();
  if (row < a.axis.rows) store_head(a, task.layout, sequence, row, blockIdx.y, blockIdx.z);
}

template <int kTiles>
__global__ __launch_bounds__(kBlockThreads, kTiles == 8 ? 2 : 1) void whole_kernel(const __grid_constant__ Task task) {
  const Attending& a = task.a;
  const int warps = blockDim.x / kLanes;
  const int slab = blockIdx.x % task.slabs;
  const int kv_head = blockIdx.x / task.slabs % a.kv_heads;
  const int rest = blockIdx.x / task.slabs / a.kv_heads;
  // Later tokens see more keys, so they go first and the short tasks even out the end.
  const int block = pieces(task.tiles, warps) - 1 - rest / a.axis.sequences;
  const QueryTile tile = task.tile(rest % a.axis.sequences, block * warps + own_warp(), kv_head);
  take_turn();
  if (tile.sequence.rows <= task.split_rows || tile.count <= 0) return;

  const RoundedQueries queries{shared_memory<uint4>() + own_warp() * RoundedQueries::pieces_for(task.layout)};
  const int asked = own_lane() / 2;
  for (int column = own_lane() % 2 * 32; column < a.queries.width; column += 64) {
    prefetch_line(a.queries.rows.row(tile.row(asked)) + tile.head(asked) * a.queries.width + column);
    if (column < a.queries.angles.width) prefetch_line(a.queries.angles.row(tile.row(asked)) + column);
  }
  for (int query = 0; query < tile.count; ++query) queries.write(a, task.layout, tile, query);
  __syncwarp();
  TileAttention<kTiles> attention(a, task.layout, tile, queries, slab);
  const int end = a.end_key(tile.sequence, tile.position(kTileQueries - 1));
  int key = a.first_key(tile.position(0)) / kUnitKeys * kUnitKeys;
  const uint4* next = task.layout.unit(a, tile.sequence, key, kv_head);
  for (; key < end; key += kUnitKeys) {
    const uint4* unit = next;
    if (key + kUnitKeys < end) next = task.layout.unit(a, tile.sequence, key + kUnitKeys, kv_head);
    if (8 * static_cast<int>(threadIdx.x) < task.layout.unit_pieces()) prefetch_line(next + 8 * threadIdx.x);
    attention.add_unit(unit, key);
  }
  attention.for_each_result([&](int query, float largest, float total, const auto& for_each_pair) {
    const int first = 8 * kTiles * slab;
    float* const out = a.out.row(tile.row(query)) + tile.head(query) * a.values.width + first;
    const float factor = final_value(a, tile.head(query), {largest, total, 1});
    for_each_pair([&](int column, float sum, float next_sum) {
      if (first + column < a.values.width) out[column] = sum * factor;
      if (first + column + 1 < a.values.width) out[column + 1] = next_sum * factor;
    });
  });
}

/// Parts that saw no key change nothing.
template <class PartOf>
__device__ Partial merge(int count, const PartOf& part_of) {
  Partial all{kNoScore, 0, 0};
  for (int first = 0; first < count; first += kBlockWarps) {
    Partial parts[kBlockWarps];
    float largest = all.largest;
#pragma unroll
    for (int i = 0; i < kBlockWarps; ++i) {
      parts[i] = first + i < count ? part_of(first + i) : Partial{kNoScore, 0, 0};
      largest = fmaxf(largest, parts[i].largest);
    }
    const float fade = quick_exp2(all.largest - largest);
    all = {largest, all.total * fade, all.sum * fade};
#pragma unroll
    for (const Partial& part : parts) {
      const float weight = quick_exp2(part.largest - largest);
      all = {largest, fmaf(part.total, weight, all.total), fmaf(part.sum, weight, all.sum)};
    }
  }
  return all;
}

/// A warp's result for one query in shared memory: its sums, its largest score, its total, and room to miss banks.
template <int kTiles>
constexpr int kResultFloats = 8 * kTiles + 8;

template <int kTiles>
__global__ __launch_bounds__(kBlockThreads, kTiles == 8 ? 2 : 1) void split_kernel(const __grid_constant__ Task task) {
  constexpr int kColumns = 8 * kTiles;
  __shared__ bool arrived_last;
  const Attending& a = task.a;
  const UnitLayout& layout = task.layout;
  const int slab = blockIdx.y % task.slabs;
  const int span = blockIdx.z;
  const int sequence = blockIdx.x / task.tiles;
  const QueryTile tile = task.tile(sequence, blockIdx.x % task.tiles, blockIdx.y / task.slabs);
  const int count = tile.count;
  if (tile.sequence.rows > task.split_rows || count <= 0) return;
  const int begin = a.first_key(tile.position(0));
  const int end = a.end_key(tile.sequence, tile.position(count - 1));
  const int spans = min(pieces(end, kSpanKeys), kMostSpans);
  if (span >= spans) return;

  constexpr int kRoundKeys = kMostSpans * kSpanKeys;
  int key = span * kSpanKeys + own_warp() * kUnitKeys;
  key += pieces(max(begin - (key + kUnitKeys - 1), 0), kRoundKeys) * kRoundKeys;
  const auto fetch = [&](int first) -> const uint4* {
    if (first >= end) return nullptr;
    const uint4* unit = layout.unit(a, tile.sequence, first, tile.kv_head);
    prefetch(unit, layout.unit_pieces() * sizeof(uint4));
    return unit;
  };
  const uint4* unit = fetch(key);
  take_turn();

  const RoundedQueries queries{shared_memory<uint4>()};
  const bool stores = task.stores && tile.sequence.position / kSpanKeys % kMostSpans == span;
  for (int job = own_warp(); job < count + (stores ? 2 : 0); job += kBlockWarps) {
    if (job < count) {
      queries.write(a, layout, tile, job);
    } else {
      store_head(a, layout, tile.sequence, tile.sequence.first_row, tile.kv_head, job > count);
    }
  }
  __syncthreads();
  TileAttention<kTiles> attention(a, layout, tile, queries, slab);
  for (; unit; key += kRoundKeys) {
    const uint4* next = fetch(key + kRoundKeys);
    attention.add_unit(unit, key);
    unit = next;
  }
  const auto result_of = [&](int warp, int query) {
    return reinterpret_cast<float*>(queries.runs + RoundedQueries::pieces_for(layout)) +
           (warp * task.tile_queries + query) * kResultFloats<kTiles>;
  };
  attention.for_each_result([&](int query, float largest, float total, const auto& for_each_pair) {
    auto* const pairs = reinterpret_cast<float2*>(result_of(own_warp(), query));
    for_each_pair([&](int column, float sum, float next_sum) { pairs[column / 2] = {sum, next_sum}; });
    if (own_lane() % 4 == 0) pairs[kColumns / 2] = {largest, total};
  });
  __syncthreads();

  const auto place_of = [&](int query) {
    return int64_t{task.split_rows == 1 ? sequence : tile.row(query)} * a.heads + tile.head(query);
  };
  const auto for_each_cell = [&](const auto& body) {
    const int own = threadIdx.x % kColumns;
    const int column = slab * kColumns + own;
    for (int query = threadIdx.x / kColumns; query < count && column < a.values.width;
         query += kBlockThreads / kColumns) {
      const auto finish = [&](const Partial& all) {
        a.out.row(tile.row(query))[tile.head(query) * a.values.width + column] = final_value(a, tile.head(query), all);
      };
      body(query, own, task.partials + place_of(query) * task.spans * a.values.width + column, finish);
    }
  };
  for_each_cell([&](int query, int own, Partial* partials, const auto& finish) {
    const Partial all = merge(kBlockWarps, [&](int warp) {
      const float* result = result_of(warp, query);
      return Partial{result[kColumns], result[kColumns + 1], result[own]};
    });
    if (spans == 1) return finish(all);
    partials[span * a.values.width] = all;
  });
  if (spans == 1) return;

  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    arrived_last = static_cast<int>(atomicInc(&task.arrivals[place_of(0) * task.slabs + slab], spans - 1)) == spans - 1;
    __threadfence();
  }
  __syncthreads();
  if (!arrived_last) return;
  for_each_cell([&](int /*query*/, int /*own*/, const Partial* partials, const auto& finish) {
    finish(merge(spans, [&](int other) {
      const Partial& part = partials[other * a.values.width];
      return Partial{__ldcg(&part.largest), __ldcg(&part.total), __ldcg(&part.sum)};
    }));
  });
}

int query_bytes(const Task& task) { return RoundedQueries::pieces_for(task.layout) * sizeof(uint4); }

template <int kTiles>
void launch_split(Task task, const Step& step) {
  const Attending& a = task.a;
  const int queries = std::min(step.axis.longest, task.split_rows) * a.group;
  task.tiles = pieces(queries, kTileQueries);
  task.tile_queries = std::min(queries, kTileQueries);
  task.spans = std::min(pieces(a.passing ? step.axis.longest : step.batch.reach, kSpanKeys), kMostSpans);
  const int64_t places = int64_t{task.split_rows == 1 ? step.axis.sequences : step.axis.rows} * a.heads;
  task.partials = step.workspace.sums.reserve<Partial>(places * task.spans * a.values.width);
  Buffer& counters = step.workspace.counters;
  const int64_t had = counters.capacity();
  task.arrivals = counters.reserve<unsigned>(places * task.slabs);
  if (counters.capacity() != had)
    check(cudaMemsetAsync(task.arrivals, 0, counters.capacity(), step.stream.get()), "clearing");
  launch(split_kernel<kTiles>, step.stream, dim3(step.axis.sequences * task.tiles, a.kv_heads * task.slabs, task.spans),
         kBlockThreads, query_bytes(task) + kBlockWarps * task.tile_queries * kResultFloats<kTiles> * sizeof(float),
         task);
}

template <int kTiles>
void launch_whole(Task task, const Step& step) {
  const Attending& a = task.a;
  task.tiles = pieces(step.axis.longest * a.group, kTileQueries);
  const int warps = std::min({task.tiles, 4, kMostSharedBytes / 2 / query_bytes(task)});
  launch(whole_kernel<kTiles>, step.stream, pieces(task.tiles, warps) * step.axis.sequences * a.kv_heads * task.slabs,
         warps * kLanes, warps * query_bytes(task), task);
}

template <int kTiles>
void attend(const Attending& a, const Step& step) {
  Task task(a);
  task.slabs = pieces(task.layout.value_steps, kTiles / 4);
  task.split_rows = step.axis.rows <= kSmallBatch ? kSmallBatch : 1;
  // With one row, no other block needs what a block stores.
  task.stores = a.keys.rows.data && step.axis.longest == 1;
  if (a.keys.rows.data && !task.stores) store_f16(a, step);
  if (step.axis.shortest <= task.split_rows) launch_split<kTiles>(task, step);
  if (step.axis.longest > task.split_rows) launch_whole<kTiles>(task, step);
}

}  // namespace

int f16_head_bytes(const Heads& keys, const Heads& values) {
  constexpr int kWidestKey = 704;  // beyond which a tile of queries and its results outgrow shared memory
  if (keys.width > kWidestKey) fail("heads {} wide are more than a GPU's {}; use --device cpu", keys.width, kWidestKey);
  return kPagePositions / kUnitKeys * UnitLayout(keys, values).unit_pieces() * sizeof(uint4);
}

void store_f16(const Attending& attending, const Step& step) {
  launch(store_kernel, step.stream, dim3(pieces(step.axis.rows, kBlockWarps), attending.kv_heads, 2), kBlockThreads, 0,
         Task(attending));
}

void attend_f16(const Attending& attending, const Step& step) {
  attending.values.width <= 64 ? attend<8>(attending, step) : attend<16>(attending, step);
}

}  // namespace inferrel::cuda

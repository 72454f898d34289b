#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace inferrel {

struct Chunk {
  int64_t first;
  int64_t count;
  double weight;  ///< The share of all items that no earlier chunk has.
};

/// Covers `length` items with consecutive chunks of `size`. The last is moved back to be full, if it can be.
inline std::vector<Chunk> plan_chunks(int64_t length, int64_t size) {
  std::vector<Chunk> chunks;
  const int64_t count = std::min(size, length);
  for (int64_t first = 0; first < length; first += size) {
    const auto fresh = static_cast<double>(std::min(size, length - first));
    chunks.push_back({std::min(first, length - count), count, fresh / static_cast<double>(length)});
  }
  return chunks;
}

}  // namespace inferrel

#include "memory/page_pool.h"

#include <algorithm>

namespace inferrel {

Page PagePool::take(int64_t bytes) {
  // Large enough to be mostly huge pages.
  constexpr int64_t kSlabBytes = 16 << 20;
  if (idle_[bytes].empty()) {
    if (idle_bytes_ + bytes > free_bytes()) {
      // Pages of other sizes hold the room that this one needs.
      idle_.clear();
      idle_bytes_ = 0;
    }
    const int64_t count = std::max<int64_t>(1, std::min(kSlabBytes, free_bytes() - idle_bytes_) / bytes);
    const Page slab = device_.allocate(count * bytes, "the sequences' states");
    for (int64_t index = count - 1; index >= 0; --index) idle_[bytes].emplace_back(slab, slab.get() + index * bytes);
    idle_bytes_ += count * bytes;
  }
  Page part = std::move(idle_[bytes].back());
  idle_[bytes].pop_back();
  idle_bytes_ -= bytes;
  used_ += bytes;
  return {part.get(), [this, bytes, part](std::byte*) {
            idle_[bytes].push_back(part);
            idle_bytes_ += bytes;
            used_ -= bytes;
          }};
}

}  // namespace inferrel

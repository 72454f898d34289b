#include "memory/page_pool.h"

#include <algorithm>

namespace inferrel {
namespace {

/// Large enough to be mostly huge pages.
constexpr int64_t kLargestSlab = 16 << 20;
constexpr int64_t kFewestSlabs = 16;

}  // namespace

PagePool::PagePool(Device& device, int64_t budget)
    : device_(device), budget_(budget), slab_bytes_(std::min(kLargestSlab, budget / kFewestSlabs)) {}

void PagePool::trim() {
  for (auto& [bytes, slots] : idle_) {
    held_ -= bytes * std::erase_if(slots, [](const Slot& slot) { return slot.slab->pages_in_use == 0; });
  }
}

bool PagePool::add_slab(int64_t page_bytes) {
  if (held_ + page_bytes > budget_) trim();
  if (held_ + page_bytes > budget_ + std::ssize(idle_) * slab_bytes_) return false;
  const int64_t count = std::max<int64_t>(1, std::min(slab_bytes_, budget_ - held_) / page_bytes);
  const auto slab = std::make_shared<Slab>();
  try {
    slab->memory = device_.allocate(count * page_bytes, "the sequences' states");
  } catch (const std::exception& error) {
    // Other models share the device. Pages of another size may be idle, for the next try to use.
    refusal_ = error.what();
    trim();
    return false;
  }
  for (int64_t index = count - 1; index >= 0; --index) {
    idle_[page_bytes].push_back({slab, slab->memory.get() + index * page_bytes});
  }
  held_ += count * page_bytes;
  return true;
}

Page PagePool::take(int64_t bytes) {
  std::vector<Slot>& idle = idle_[bytes];
  if (bytes > free_bytes() || (idle.empty() && !add_slab(bytes))) return nullptr;
  const Slot slot = std::move(idle.back());
  idle.pop_back();
  ++slot.slab->pages_in_use;
  used_ += bytes;
  return {slot.data, [this, bytes, slot](std::byte*) {
            idle_[bytes].push_back(slot);
            --slot.slab->pages_in_use;
            used_ -= bytes;
          }};
}

}  // namespace inferrel

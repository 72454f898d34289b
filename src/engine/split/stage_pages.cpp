#include "engine/split/stage_pages.h"

#include "base/out_of_memory.h"

namespace inferrel::split {

StagePages::StagePages(std::span<const StateSpec> states, const Program& program, Device& device)
    : layout_(states, program), pool_(device, device.free_memory()) {}

Page StagePages::page_at(int64_t address, int64_t bytes, bool is_read) {
  // Two parts whose whole pages are of one size take turns at an address, but may differ in size here.
  if (const auto found = held_.find(address); found != held_.end() && found->second.bytes == bytes) {
    return found->second.page;
  }
  if (is_read) throw OutOfMemory("a sequence's state was lost for lack of memory; try again");
  held_.erase(address);
  const Page page = pool_.take(bytes);
  if (!page) throw OutOfMemory(pool_.refusal());
  held_[address] = {page, bytes};
  return page;
}

SequenceState StagePages::state_at(int64_t length,
                                   const std::array<std::span<const int64_t>, Part::kAll.size()>& addresses) {
  SequenceState::Pages pages;
  for (const Part::Kind part : Part::kAll) {
    if (!layout_.has(part)) continue;
    for (const int64_t address : addresses[part]) {
      const bool is_read = std::ssize(pages[part]) * kPageTokens < length;
      pages[part].push_back(address == 0 ? nullptr : page_at(address, layout_.page_bytes(part), is_read));
    }
  }
  return {layout_, pool_, length, pages};
}

void StagePages::copy(int64_t to, int64_t from) {
  held_.erase(to);
  const auto source = held_.find(from);
  if (source == held_.end()) return;
  const auto& [original, bytes] = source->second;
  const Page page = pool_.take(bytes);
  if (!page) return;
  pool_.device().copy(page.get(), original.get(), bytes);
  held_[to] = {page, bytes};
}

void StagePages::release(int64_t begin, int64_t end) {
  held_.erase(held_.lower_bound(begin), held_.lower_bound(end));
  pool_.trim();
}

}  // namespace inferrel::split

#include "base/pages.h"

#include <sys/mman.h>

#include "base/out_of_memory.h"

namespace inferrel {

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  // The spare address space, which is never touched, lets the start fall on a huge page.
  const size_t mapped = static_cast<size_t>(bytes) + kHugePage;
  void* const mapping = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    throw OutOfMemory(str("the system refused {} of memory; close other programs", format_bytes(bytes)));
  }
  void* start = mapping;
  size_t space = mapped;
  std::align(kHugePage, bytes, start, space);
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [mapping, mapped](std::byte*) { munmap(mapping, mapped); }};
}

std::string format_bytes(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 0x1p30) return str("{:.1f} GiB", size / 0x1p30);
  if (size >= 0x1p20) return str("{:.1f} MiB", size / 0x1p20);
  return str("{:.1f} KiB", size / 0x1p10);
}

}  // namespace inferrel

#include "base/pages.h"

#ifdef _WIN32
#include "base/windows/win32.h"
#else
#include <sys/mman.h>
#endif

#include "base/out_of_memory.h"

namespace inferrel {
namespace {

/// Null if the system refuses.
std::shared_ptr<void> map_memory(size_t bytes) {
#ifdef _WIN32
  void* const mapping = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (!mapping) return nullptr;
  return {mapping, [](void* start) { VirtualFree(start, 0, MEM_RELEASE); }};
#else
  void* const mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  return {mapping, [bytes](void* start) { munmap(start, bytes); }};
#endif
}

}  // namespace

std::shared_ptr<std::byte> allocate_pages(int64_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  // The spare address space, which is never touched, lets the start fall on a huge page.
  size_t space = static_cast<size_t>(bytes) + kHugePage;
  const std::shared_ptr<void> mapping = map_memory(space);
  if (!mapping) throw OutOfMemory(str("the system refused {} of memory; close other programs", format_bytes(bytes)));
  void* start = mapping.get();
  std::align(kHugePage, bytes, start, space);
#ifdef __linux__
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {mapping, static_cast<std::byte*>(start)};
}

std::string format_bytes(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 0x1p30) return str("{:.1f} GiB", size / 0x1p30);
  if (size >= 0x1p20) return str("{:.1f} MiB", size / 0x1p20);
  return str("{:.1f} KiB", size / 0x1p10);
}

}  // namespace inferrel

#include "base/system.h"

#include <mach/mach.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <limits>

namespace inferrel {
namespace {

/// Zero if the system lacks it.
template <class Number>
Number setting(const char* name) {
  Number value = 0;
  size_t size = sizeof(value);
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

int cpu_quota(const std::filesystem::path& /*root*/) { return std::numeric_limits<int>::max(); }

int usable_cores(const std::filesystem::path& /*root*/) { return std::max(setting<int32_t>("hw.physicalcpu"), 1); }

int64_t available_memory(const std::filesystem::path& /*root*/) {
  static const host_t host = mach_host_self();
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count);
  // What the system cannot drop to make room, as it can the cache of files.
  const int64_t pinned =
      int64_t{pages.internal_page_count} - pages.purgeable_count + pages.wire_count + pages.compressor_page_count;
  return std::max<int64_t>(setting<int64_t>("hw.memsize") - pinned * static_cast<int64_t>(vm_kernel_page_size), 0);
}

std::string processor_name() {
  char name[256] = "";
  size_t size = sizeof(name) - 1;
  return sysctlbyname("machdep.cpu.brand_string", name, &size, nullptr, 0) == 0 ? name : "processor";
}

}  // namespace inferrel

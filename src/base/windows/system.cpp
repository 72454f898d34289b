#include "base/system.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/strings.h"
#include "base/windows/win32.h"

namespace inferrel {

int cpu_quota(const std::filesystem::path& /*root*/) { return std::numeric_limits<int>::max(); }

int usable_cores(const std::filesystem::path& /*root*/) {
  // Both calls are about the process's own group of at most 64 hardware threads.
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  if (!GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) || allowed == 0) allowed = ~DWORD_PTR{0};
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  GetLogicalProcessorInformation(parts.data(), &bytes);
  const auto is_usable_core = [&](const SYSTEM_LOGICAL_PROCESSOR_INFORMATION& part) {
    return part.Relationship == RelationProcessorCore && (part.ProcessorMask & allowed) != 0;
  };
  return std::max<int>(std::ranges::count_if(parts, is_usable_core), 1);
}

int64_t available_memory(const std::filesystem::path& /*root*/) {
  MEMORYSTATUSEX memory{};
  memory.dwLength = sizeof(memory);
  GlobalMemoryStatusEx(&memory);
  // The second is what the process may still commit.
  return std::min(memory.ullAvailPhys, memory.ullAvailPageFile);
}

std::string processor_name() {
  wchar_t name[256] = L"";
  DWORD bytes = sizeof(name);
  const LSTATUS status = RegGetValueW(HKEY_LOCAL_MACHINE, LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                                      L"ProcessorNameString", RRF_RT_REG_SZ, nullptr, name, &bytes);
  return status == ERROR_SUCCESS ? trimmed(win32::utf8(name)) : "processor";
}

}  // namespace inferrel

#include "base/system.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "base/error.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

/// The folders whose limits bind the process, for both cgroup versions: its own and every one above.
/// Inside a container the upper ones are all that exist.
std::vector<fs::path> cgroup_folders(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    const bool unified = controllers.empty();
    if (!unified && str(",{},", controllers).find(str(",{},", controller)) == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

/// The positive number in a file, after skipping `skipped` words. "max" and -1 both mean no limit.
std::optional<int64_t> read_limit(const fs::path& path, int skipped = 0) {
  std::ifstream file(path);
  for (std::string word; skipped > 0; --skipped) file >> word;
  int64_t value = 0;
  return file >> value && value > 0 ? std::optional(value) : std::nullopt;
}

/// What follows the colon on the line that starts with `key`.
std::string read_field(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(std::min(line.find(':') + 2, line.size()));
  }
  return {};
}

/// What a cgroup holds that the kernel cannot drop to make room, as it can the cache of files.
int64_t pinned_memory(const fs::path& folder) {
  std::map<std::string, int64_t> sizes;
  std::ifstream file(folder / "memory.stat");
  for (std::string key; file >> key;) file >> sizes[key];
  const bool is_version_1 = sizes.contains("total_rss");
  return is_version_1 ? sizes["total_rss"] + sizes["total_shmem"] : sizes["anon"] + sizes["shmem"];
}

}  // namespace

int cpu_quota(const fs::path& root) {
  int64_t cores = std::numeric_limits<int>::max();
  const auto apply = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period) cores = std::clamp<int64_t>(*quota / *period, 1, cores);
  };
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    apply(read_limit(folder / "cpu.max"), read_limit(folder / "cpu.max", 1));
    apply(read_limit(folder / "cpu.cfs_quota_us"), read_limit(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(cores);
}

int usable_cores(const fs::path& root) {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) {
    return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, cpu_quota(root));
  }
  // Two hardware threads of a core share its vector units, which one thread already fills.
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream(root / str("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
    cores.insert(siblings);
  }
  return std::min(static_cast<int>(cores.size()), cpu_quota(root));
}

int64_t available_memory(const fs::path& root) {
  const std::string kibibytes = read_field(root / "proc/meminfo", "MemAvailable");
  int64_t bytes = kibibytes.empty() ? std::numeric_limits<int64_t>::max() : std::stoll(kibibytes) * 1024;
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      const std::optional<int64_t> limit = read_limit(folder / name);
      if (limit) bytes = std::clamp<int64_t>(*limit - pinned_memory(folder), 0, bytes);
    }
  }
  return bytes;
}

std::string processor_name() {
  const std::string name = read_field("/proc/cpuinfo", "model name");
  return name.empty() ? "processor" : name;
}

}  // namespace inferrel

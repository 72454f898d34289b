#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace inferrel {

// `root` is where /proc and /sys are found, so that tests can lay out a container.

/// The threads worth running: one per physical core in the affinity mask, within the cgroup's quota rounded down.
int usable_cores(const std::filesystem::path& root = "/");

/// The cgroup's CPU quota in whole cores, at least 1, or INT_MAX when there is none. Reads versions 1 and 2.
int cpu_quota(const std::filesystem::path& root = "/");

/// Bytes that the process can take without swapping or passing its cgroup's limit.
int64_t available_memory(const std::filesystem::path& root = "/");

std::string processor_name();

}  // namespace inferrel

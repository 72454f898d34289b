#pragma once

#include <filesystem>
#include <functional>

#include "base/descriptor.h"

namespace inferrel::hub {

/// Excludes other threads and processes, Python's `filelock` among them. The system frees it if its holder dies.
class FileLock {
 public:
  /// Calls `waiting` a few times a second until the lock is free.
  FileLock(const std::filesystem::path& path, const std::function<void()>& waiting);

 private:
  bool try_lock(const std::filesystem::path& path);

  Descriptor file_;
};

}  // namespace inferrel::hub

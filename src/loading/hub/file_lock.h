#pragma once

#include <filesystem>
#include <functional>

namespace inferrel::hub {

/// Excludes other threads and processes, Python's `filelock` among them. The system frees it if its holder dies.
class FileLock {
 public:
  /// Calls `waiting` a few times a second until the lock is free.
  FileLock(const std::filesystem::path& path, const std::function<void()>& waiting);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  bool try_lock(const std::filesystem::path& path);

  int descriptor_ = -1;
};

}  // namespace inferrel::hub

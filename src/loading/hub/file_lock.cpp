#include "loading/hub/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/file.h"

namespace inferrel::hub {

FileLock::FileLock(const std::filesystem::path& path, const std::function<void()>& waiting) {
  std::filesystem::create_directories(path.parent_path());
  while (!try_lock(path)) {
    waiting();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

FileLock::~FileLock() { close(descriptor_); }

bool FileLock::try_lock(const std::filesystem::path& path) {
  descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  const bool locked = descriptor_ >= 0 && flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  const std::string fault = locked || errno == EWOULDBLOCK ? "" : last_system_error();
  // Some holders delete the file as they leave, and a lock on a deleted file excludes nobody.
  struct stat status{};
  if (locked && fstat(descriptor_, &status) == 0 && status.st_nlink > 0) return true;
  if (descriptor_ >= 0) close(descriptor_);
  if (!fault.empty()) fail("cannot lock {}: {}; correct that, or set HF_HUB_CACHE", path.string(), fault);
  return false;
}

}  // namespace inferrel::hub

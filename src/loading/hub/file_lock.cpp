#include "loading/hub/file_lock.h"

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

bool FileLock::try_lock(const std::filesystem::path& path) {
  Descriptor file = Descriptor::for_writing(path);
  const Descriptor::Lock lock = file ? file.try_lock() : Descriptor::Lock::failed;
  if (lock == Descriptor::Lock::failed) {
    fail("cannot lock {}: {}; correct that, or set HF_HUB_CACHE", path.string(), last_system_error());
  }
  if (lock == Descriptor::Lock::busy) return false;
  file_ = std::move(file);
  return true;
}

}  // namespace inferrel::hub

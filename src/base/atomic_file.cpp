#include "base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>

#include "base/error.h"
#include "base/file.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kPermissions = 0666;  // less the user's umask
constexpr const char* kDescriptors = "/proc/self/fd";

/// A file without a name leaves nothing behind, however the process ends. Not every system has them.
int open_nameless([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  if (access(kDescriptors, X_OK) == 0) return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kPermissions);
#endif
  return -1;
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path) {
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    fail("{} is not an ordinary file; name a file to write", path.string());
  }
  path_ = fs::weakly_canonical(fs::absolute(path));
  draft_ = str("{}.{:08x}.part", path_, std::random_device()());
  descriptor_ = open_nameless(fs::path(path_).parent_path());
  is_nameless_ = descriptor_ >= 0;
  if (!is_nameless_) descriptor_ = open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kPermissions);
  check(descriptor_ >= 0);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  unlink(draft_.c_str());
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) fail("cannot write {}: {}; choose another place", path_, last_system_error());
}

void AtomicFile::write(int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    check(count > 0);
    bytes.remove_prefix(count);
    offset += count;
  }
  size_ = std::max(size_, offset);
}

void AtomicFile::commit() {
  check(fsync(descriptor_) == 0);
  if (is_nameless_) {
    const std::string self = str("{}/{}", kDescriptors, descriptor_);
    check(linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) == 0);
  }
  check(std::rename(draft_.c_str(), path_.c_str()) == 0);
}

}  // namespace inferrel

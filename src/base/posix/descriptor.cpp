#include "base/descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>

#include "base/posix/uninterrupted.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDescriptors = "/proc/self/fd/";

Descriptor opened(const fs::path& path, int flags) {
  constexpr mode_t kPermissions = 0666;  // less the user's umask
  return Descriptor(open(path.c_str(), flags | O_CLOEXEC, kPermissions));
}

}  // namespace

Descriptor::~Descriptor() {
  const int earlier = errno;
  if (*this) close(native_);
  errno = earlier;
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
Descriptor Descriptor::for_reading(const fs::path& path) { return opened(path, O_RDONLY | O_NONBLOCK); }
Descriptor Descriptor::for_writing(const fs::path& path) { return opened(path, O_RDWR | O_CREAT); }
Descriptor Descriptor::create(const fs::path& path) { return opened(path, O_WRONLY | O_CREAT | O_EXCL); }

Descriptor Descriptor::scratch() {
#ifdef __linux__
  return Descriptor(memfd_create("scratch", MFD_CLOEXEC));
#else
  std::error_code ignored;
  std::string path = fs::temp_directory_path(ignored) / "inferrel-XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (file) unlink(path.c_str());
  return file;
#endif
}

Descriptor Descriptor::nameless_in([[maybe_unused]] const fs::path& folder) {
#ifdef __linux__
  if (access(kDescriptors, X_OK) == 0) return opened(folder, O_TMPFILE | O_WRONLY);
#endif
  return {};
}

bool Descriptor::give_name(const fs::path& path) const {
  const std::string self = kDescriptors + std::to_string(native_);
  return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

std::optional<int64_t> Descriptor::size() const {
  struct stat status{};
  if (fstat(native_, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

int64_t Descriptor::read(int64_t offset, std::span<std::byte> out) const {
  return uninterrupted([&] { return pread(native_, out.data(), std::min(out.size(), kLargestTransfer), offset); });
}

int64_t Descriptor::read_next(std::span<std::byte> out) const {
  return uninterrupted([&] { return ::read(native_, out.data(), std::min(out.size(), kLargestTransfer)); });
}

bool Descriptor::write(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const int64_t count =
        uninterrupted([&] { return pwrite(native_, bytes.data(), std::min(bytes.size(), kLargestTransfer), offset); });
    if (count <= 0) return false;
    bytes.remove_prefix(count);
    offset += count;
  }
  return true;
}

bool Descriptor::clear() const { return ftruncate(native_, 0) == 0; }
bool Descriptor::sync() const { return fsync(native_) == 0; }

Descriptor::Lock Descriptor::try_lock() const {
  if (flock(native_, LOCK_EX | LOCK_NB) != 0) return errno == EWOULDBLOCK ? Lock::busy : Lock::failed;
  // Some holders delete the file as they leave, and a lock on a deleted file excludes nobody.
  struct stat status{};
  return fstat(native_, &status) == 0 && status.st_nlink > 0 ? Lock::taken : Lock::busy;
}

}  // namespace inferrel

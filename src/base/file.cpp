#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace inferrel {

// Without O_NONBLOCK, opening a pipe would wait for a writer.
File::File(const std::filesystem::path& path)
    : name_(path.string()), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail("cannot read {}: {}; check the path and its permissions", name_, last_system_error());
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail("{} is not a regular file; name a file on disk", name_);
  }
  size_ = status.st_size;
}

File::~File() { close(descriptor_); }

void File::read(int64_t offset, std::span<std::byte> out) const {
  constexpr size_t kLargestRead = 1 << 30;  // some systems refuse 2 GiB
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), std::min(out.size(), kLargestRead), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("cannot read {}: {}; check the disk that holds it", name_, last_system_error());
    if (count == 0) fail("{} was cut short while in use; try again once it is complete", name_);
    offset += count;
    out = out.subspan(count);
  }
}

std::string File::read_up_to(int64_t offset, int64_t limit) const {
  std::string bytes(std::clamp<int64_t>(size_ - offset, 0, limit), '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace inferrel

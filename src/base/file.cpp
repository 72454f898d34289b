#include "base/file.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace inferrel {

File::File(const std::filesystem::path& path) : name_(path.string()), descriptor_(Descriptor::for_reading(path)) {
  if (!descriptor_) fail("cannot read {}: {}; check the path and its permissions", name_, last_system_error());
  const std::optional<int64_t> size = descriptor_.size();
  if (!size) fail("{} is not a regular file; name a file on disk", name_);
  size_ = *size;
}

void File::read(int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const int64_t count = descriptor_.read(offset, out);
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

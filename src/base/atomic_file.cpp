#include "base/atomic_file.h"

#include <algorithm>
#include <cerrno>
#include <random>

#include "base/error.h"
#include "base/file.h"

namespace inferrel {

namespace fs = std::filesystem;

AtomicFile::AtomicFile(const fs::path& path) {
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    fail("{} is not an ordinary file; name a file to write", path.string());
  }
  path_ = fs::weakly_canonical(fs::absolute(path)).string();
  draft_ = str("{}.{:08x}.part", path_, std::random_device()());
  descriptor_ = Descriptor::nameless_in(fs::path(path_).parent_path());
  is_nameless_ = static_cast<bool>(descriptor_);
  if (!is_nameless_) descriptor_ = Descriptor::create(draft_);
  check(static_cast<bool>(descriptor_));
}

AtomicFile::~AtomicFile() {
  descriptor_ = {};
  std::error_code ignored;
  fs::remove(draft_, ignored);
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) fail("cannot write {}: {}; choose another place", path_, last_system_error());
}

void AtomicFile::write(int64_t offset, std::string_view bytes) {
  check(descriptor_.write(offset, bytes));
  size_ = std::max<int64_t>(size_, offset + std::ssize(bytes));
}

void AtomicFile::commit() {
  check(descriptor_.sync());
  // Only a file that replaces another needs the draft's name, which a kill could leave behind.
  if (is_nameless_ && descriptor_.give_name(path_)) return;
  check(!is_nameless_ || descriptor_.give_name(draft_));
  std::error_code failure;
  fs::rename(draft_, path_, failure);
  errno = failure.default_error_condition().value();
  check(!failure);
}

}  // namespace inferrel

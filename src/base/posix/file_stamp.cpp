#include "base/file_stamp.h"

#include <sys/stat.h>

#include "base/error.h"

namespace inferrel {

std::optional<FileStamp> file_stamp(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec, changed = status.st_ctimespec;
#else
  const timespec modified = status.st_mtim, changed = status.st_ctim;
#endif
  return FileStamp{status.st_size, str("{} {}.{:09} {}.{:09}", status.st_size, modified.tv_sec, modified.tv_nsec,
                                       changed.tv_sec, changed.tv_nsec)};
}

}  // namespace inferrel

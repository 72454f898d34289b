#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace inferrel {

struct FileStamp {
  int64_t bytes;
  /// Differs after any write. Tools keep or restore a file's time of modification, so the time of its last change is in
  /// it too.
  std::string text;
};

/// Follows links. After a failure, `errno` says why.
std::optional<FileStamp> file_stamp(const std::filesystem::path& path);

}  // namespace inferrel

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "base/descriptor.h"

namespace inferrel {

/// A regular file, open for reading at any position. Threads may share one.
class File {
 public:
  explicit File(const std::filesystem::path& path);

  /// The path, for messages.
  const std::string& name() const { return name_; }
  /// As it was on opening.
  int64_t size() const { return size_; }

  /// Fills `out`, or fails.
  void read(int64_t offset, std::span<std::byte> out) const;
  /// Up to `limit` bytes: fewer at the end of the file.
  std::string read_up_to(int64_t offset, int64_t limit) const;

 private:
  std::string name_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

/// The text of `errno`.
std::string last_system_error();

}  // namespace inferrel

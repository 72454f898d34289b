#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace inferrel {

/// A file that appears whole or not at all. Until commit(), whatever was at the path stays as it was.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  int64_t size() const { return size_; }
  void append(std::string_view bytes) { write(size_, bytes); }
  void write(int64_t offset, std::string_view bytes);
  void commit();

 private:
  void check(bool succeeded) const;

  std::string path_;
  std::string draft_;
  Descriptor descriptor_;
  bool is_nameless_ = false;
  int64_t size_ = 0;
};

}  // namespace inferrel

#pragma once

#include <openssl/types.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "base/descriptor.h"
#include "loading/hub/revision.h"

namespace inferrel::hub {

/// A download on disk, which keeps its checksum as it grows. It takes up whatever an earlier run left at its path.
class PartialFile {
 public:
  PartialFile(std::filesystem::path path, FileInfo expected);

  int64_t size() const { return size_; }
  bool is_full() const { return size_ >= expected_.size; }

  void clear();
  void append(std::string_view bytes);

  /// Moves the file to `destination` if it has the expected checksum, and otherwise clears it and returns false.
  bool finish(const std::filesystem::path& destination);

 private:
  void restart_digest();
  void check_written(bool succeeded) const;

  std::filesystem::path path_;
  FileInfo expected_;
  Descriptor file_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> digest_;
  int64_t size_ = 0;
};

}  // namespace inferrel::hub

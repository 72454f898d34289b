#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace inferrel::hub {

/// What the hub says about a file.
struct FileInfo {
  int64_t size = 0;
  std::string git_id{};
  std::string sha256{};    ///< Only large files have one; their `git_id` is then that of a pointer.
  std::string xet_hash{};  ///< Only passed on to Python's library, through the cache.

  /// The checksum of the content, and its name among the cache's blobs.
  const std::string& checksum() const { return sha256.empty() ? git_id : sha256; }
};

/// A repository at one commit.
struct Revision {
  std::string commit;
  std::map<std::string, FileInfo, std::less<>> files{};  ///< By path. Every path stays inside a folder.
};

/// Commits and checksums become file names, so each is checked with this first.
inline bool is_hash(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && text.find_first_not_of("0123456789abcdef") == text.npos;
}

}  // namespace inferrel::hub

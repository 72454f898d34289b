#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "loading/hub/revision.h"

namespace inferrel::hub {

/// One repository's part of the cache, in the layout of Python's huggingface_hub:
///
///     models--owner--name/blobs/CHECKSUM          a file's content
///                         snapshots/COMMIT/PATH   a link to its blob
///                         trees/COMMIT.json       every file that the hub has at that commit
///                         refs/main               the commit in use
///     .locks/models--owner--name/CHECKSUM.lock
class Cache {
 public:
  explicit Cache(const std::string& repository);

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::filesystem::path blob(const FileInfo& file) const { return folder_ / "blobs" / file.checksum(); }
  std::filesystem::path lock(const FileInfo& file) const { return locks_ / (file.checksum() + ".lock"); }

  /// The commit of the main branch, as last seen. Other snapshots may belong to other branches.
  std::optional<std::string> commit_in_use() const;

  /// What the hub has at that commit, if that was recorded.
  std::optional<Revision> recorded(const std::string& commit) const;
  /// What the snapshot holds, without checksums.
  Revision present(const std::string& commit) const;

  /// Makes a blob appear in a snapshot. `is_new` says that no other has it.
  void link(const std::string& commit, const std::string& path, const FileInfo& file, bool is_new) const;
  /// Records a revision and puts it in use.
  void adopt(const Revision& revision) const;

 private:
  std::filesystem::path tree(const std::string& commit) const { return folder_ / "trees" / (commit + ".json"); }

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace inferrel::hub

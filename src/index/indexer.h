#pragma once

#include <iosfwd>
#include <set>

#include "index/identity.h"

namespace inferrel {

struct IndexerOptions {
  /// In lower case, with the dot. If there are none, those usual for the model's medium.
  std::set<std::string> extensions{};
  /// In bytes of the files that are new or changed.
  std::function<void(int64_t done, int64_t total)> progress = [](int64_t, int64_t) {};
  /// Told why a file or a folder was skipped.
  std::function<void(const std::string& reason)> skipped = [](const std::string&) {};
  /// Records of files that were embedded elsewhere. They are stored first, and then checked like any other item.
  std::istream* records = nullptr;
};

/// As IndexerOptions has them.
std::set<std::string> plain_extensions(std::span<const std::string> given);

/// Numbers of files.
struct IndexerReport {
  int64_t embedded = 0;
  int64_t reused = 0;  ///< Moved, copied or touched: their content was in the index.
  int64_t unchanged = 0;
  int64_t dropped = 0;
  int64_t skipped = 0;
  int64_t imported = 0;  ///< These count once more, above.
};

/// Brings an index up to date with the files in and under a folder. It stores its work about once a second, so a later
/// call goes on where one was stopped. Its memory does not depend on the number of files.
IndexerReport index_folder(Index& index, const std::filesystem::path& folder, FileEmbedder& embedder,
                           const ModelRecipe& recipe, const IndexerOptions& options = {});

/// The path itself, or for a folder the usual place of its index.
std::filesystem::path index_path(const std::filesystem::path& folder_or_index);

/// The folder to which an index's names are relative. Empty if it has none.
std::filesystem::path indexed_folder(const Index& index);

}  // namespace inferrel

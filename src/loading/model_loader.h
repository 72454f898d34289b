#pragma once

#include <filesystem>

#include "loading/checkpoint.h"

namespace inferrel {

/// Opens one storage format. Loading reads headers only, but checks that every tensor lies within its file.
class ModelLoader {
 public:
  virtual ~ModelLoader() = default;
  /// Decided by content, not by extension.
  virtual bool accepts(const std::filesystem::path& path) const = 0;
  virtual Checkpoint load(const std::filesystem::path& path) const = 0;
};

/// Opens a local file or folder with the loader that accepts it, or says what the path holds instead.
Checkpoint open_checkpoint(const std::filesystem::path& path);

}  // namespace inferrel

#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "loading/hub/revision.h"

namespace inferrel::hub {

struct ModelName {
  std::string repository;   ///< "owner/name"
  std::string quant;        ///< Picks among GGUF files: a tag such as "Q8_0", or a file's name. May be empty.
  std::string only_file{};  ///< If not empty, all that is wanted of the repository.
};

/// Must put the file in the snapshot, or throw.
using Obtain = std::function<void(const std::string& path, const FileInfo&)>;

/// Asks for each file that the model needs and no others, and returns the path to open: the snapshot or a GGUF file.
/// Some files name others, and are read once obtained. The weights come last, so that they mark a finished download.
std::filesystem::path gather_model(const ModelName& name, const Revision& revision,
                                   const std::filesystem::path& snapshot, const Obtain& obtain);

}  // namespace inferrel::hub

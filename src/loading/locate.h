#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

namespace inferrel {

struct HubOptions {
  bool offline = false;  ///< Use only what is cached. HF_HUB_OFFLINE does the same.
  bool refresh = false;  ///< Ask the hub for a newer revision even when a complete copy is cached.
  /// Called as each file arrives, last with done == total.
  std::function<void(std::string_view file, int64_t done, int64_t total)> progress{};
};

/// The local path of a model named by a path, by `owner/name[:quant]` on the Hugging Face hub, which is downloaded
/// into the standard cache if need be, or by the name under which Ollama has stored it.
std::filesystem::path locate_model(std::string_view name, const HubOptions& options = {});

/// The folder of another model that the one in `folder` is built on: one that has the repository's last name, within
/// that folder or beside it, or else the hub's. If `file` is not empty, only that file is needed.
std::filesystem::path locate_companion(const std::filesystem::path& folder, std::string_view repository,
                                       std::string_view file, const HubOptions& options);

/// The local path of a model whose name must be the hub's, with or without "hf.co/", and is never taken for a path.
std::filesystem::path locate_hub_model(std::string_view name, const HubOptions& options = {});

}  // namespace inferrel

#pragma once

#include "server/options.h"

namespace inferrel::server {

/// The models in a folder, by name: GGUF files, Hugging Face folders, and folders that hold one GGUF model. Ollama's
/// store is read by its manifests.
std::vector<ModelSource> find_models(const std::filesystem::path& folder);

/// What clients call the model at a path: "models/x-00001-of-00002.gguf" is "x".
std::string name_of_model(const std::filesystem::path& path);

}  // namespace inferrel::server

#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "loading/model_loader.h"

namespace inferrel {

/// A Hugging Face folder with safetensors or PyTorch weights, named by itself, by its config.json or by a file of its
/// weights.
class FolderLoader final : public ModelLoader {
 public:
  bool accepts(const std::filesystem::path& path) const override;
  Checkpoint load(const std::filesystem::path& path) const override;
};

// The layout of such a folder, which also tells a download what to fetch.

inline constexpr std::string_view kConfigFile = "config.json";
/// The usual names of the weights, the preferred first. Shards are listed in the same name plus kIndexEnding.
inline constexpr std::array<std::string_view, 2> kWeightsFiles = {"model.safetensors", "pytorch_model.bin"};
inline constexpr std::string_view kIndexEnding = ".index.json";
inline constexpr std::string_view kAdapterConfigFile = "adapter_config.json";
inline constexpr std::array<std::string_view, 2> kAdapterFiles = {"adapter_model.safetensors", "adapter_model.bin"};
inline constexpr std::string_view kModulesFile = "modules.json";
/// Flattened into the metadata, each under its name without ".json".
inline constexpr std::array<std::string_view, 5> kSettingsFiles = {"generation_config.json", "preprocessor_config.json",
                                                                   "sentence_bert_config.json",
                                                                   "config_sentence_transformers.json", kModulesFile};

/// The files that make up the model's weights, or none. `names` are the sorted names of the files at the top of the
/// folder; they need not be there yet, but an index must.
std::vector<std::string> choose_weights(const std::filesystem::path& folder, const std::vector<std::string>& names);

/// Adds the tensors of a safetensors or a PyTorch file, with `prefix` before each name.
void add_weights(const std::filesystem::path& path, std::string_view prefix, Checkpoint::Tensors& tensors);

struct Module {
  std::string key;     ///< "modules.1"
  std::string folder;  ///< "1_Pooling"
};

/// The sentence-transformers modules that have a subfolder. Empty without a modules.json.
std::vector<Module> module_folders(const std::filesystem::path& folder);

}  // namespace inferrel

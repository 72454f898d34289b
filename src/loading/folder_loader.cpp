#include "loading/folder_loader.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "loading/flat_json.h"
#include "loading/model_file.h"
#include "loading/pytorch/state_dict.h"
#include "loading/quantized_folder.h"
#include "loading/safetensors.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

/// Each may name the same files again.
constexpr size_t kMostModules = 32;

/// A path that the file `source` gives as `value`.
std::string inner_path(const fs::path& source, const Metadata::Value& value) {
  const auto* path = std::get_if<std::string>(&value);
  if (!path || !stays_inside(*path)) {
    fail("{} names {}, which is not a path inside its folder; get the model from a source that you trust",
         source.string(), to_string(value));
  }
  return *path;
}

std::vector<std::string> files_ending_in(const fs::path& folder, std::string_view ending) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().string().ends_with(ending)) names.push_back(entry.path().filename().string());
  }
  std::ranges::sort(names);
  return names;
}

[[noreturn]] void explain_missing_weights(const fs::path& folder) {
  if (const auto files = files_ending_in(folder, ".gguf"); !files.empty()) {
    fail("{} is a folder of GGUF files; name one of them, such as {}", folder.string(),
         printable((folder / files.front()).string()));
  }
  if (const auto files = files_ending_in(folder, ".pth"); !files.empty()) {
    fail("{} holds several checkpoints; name one of them, such as {}", folder.string(),
         printable((folder / files.back()).string()));
  }
  fail("{} has neither {} nor {}; name a model's folder, its file of weights, or a GGUF file", folder.string(),
       kWeightsFiles[0], kWeightsFiles[1]);
}

bool names_weights(const fs::path& path) {
  return std::ranges::count(std::array{".safetensors", ".bin", ".pth", ".pt"}, path.extension()) > 0;
}

std::vector<std::string> indexed_shards(const fs::path& path) {
  Metadata index;
  flatten_json_file(path, "", index);
  std::set<std::string> shards;
  for (const auto& [key, value] : index.entries()) {
    if (key.starts_with("weight_map.")) shards.insert(inner_path(path, value));
  }
  if (shards.empty()) fail_damaged(path.string(), "it has no weight_map");
  return {shards.begin(), shards.end()};
}

/// Weights that the user has named are never passed over for others.
std::vector<std::string> weights_to_load(const fs::path& folder, const std::string& named) {
  std::vector<std::string> files = choose_weights(folder, files_ending_in(folder, ""));
  if (names_weights(named) && std::ranges::count(files, named) == 0) return split_parts(named);
  if (files.empty()) explain_missing_weights(folder);
  return files;
}

}  // namespace

std::vector<std::string> choose_weights(const fs::path& folder, const std::vector<std::string>& names) {
  for (const std::string_view usual : kWeightsFiles) {
    if (std::ranges::count(names, usual) > 0) return {std::string(usual)};
    if (const fs::path index = file_in(folder, str("{}{}", usual, kIndexEnding)); fs::exists(index))
      return indexed_shards(index);
  }
  // Under any other name, they must all be parts of one model. Trainers keep other things in .bin files.
  for (const std::string_view ending : {".safetensors", ".pth"}) {
    std::vector<std::string> candidates = names;
    std::erase_if(candidates, [&](const std::string& name) { return !name.ends_with(ending); });
    if (candidates.empty()) continue;
    const std::vector<std::string> parts = split_parts(candidates.front());
    return std::ranges::includes(parts, candidates) ? parts : std::vector<std::string>{};
  }
  return {};
}

void add_weights(const fs::path& path, std::string_view prefix, Checkpoint::Tensors& tensors) {
  if (!fs::exists(path)) fail("{} is missing; download that file too", path.string());
  (path.extension() == ".safetensors" ? add_safetensors : add_state_dict)(path, prefix, tensors);
}

std::vector<Module> module_folders(const fs::path& folder) {
  const fs::path path = file_in(folder, kModulesFile);
  if (!fs::exists(path)) return {};
  Metadata list;
  flatten_json_file(path, "modules", list);
  std::vector<Module> modules;
  for (const std::string& key : item_keys(list, "modules", "type")) {
    const Metadata::Value* place = list.find(key + ".path");
    if (modules.size() == kMostModules) fail_damaged(path.string(), "it lists too many modules");
    if (place && *place != Metadata::Value(std::string())) modules.push_back({key, inner_path(path, *place)});
  }
  return modules;
}

bool FolderLoader::accepts(const fs::path& path) const {
  return fs::is_directory(path) || path.filename() == kConfigFile || path.string().ends_with(kIndexEnding) ||
         path.extension() == ".safetensors" || path.extension() == ".pth" ||
         (names_weights(path) && fs::exists(path.parent_path() / kConfigFile));
}

Checkpoint FolderLoader::load(const fs::path& path) const {
  const fs::path folder = fs::is_directory(path) ? path : path.has_parent_path() ? path.parent_path() : ".";
  Checkpoint checkpoint{folder, Naming::hugging_face, {}, {}, folder};
  const std::vector<std::string> weights = weights_to_load(folder, path == folder ? "" : path.filename().string());
  for (const std::string& file : weights)
    add_weights(file == path.filename() && path != folder ? path : file_in(folder, file), "", checkpoint.tensors);

  if (!fs::exists(folder / kConfigFile)) {
    // A training script's file, which its architecture may know by its tensors.
    if (weights[0].ends_with(".pth")) return checkpoint;
    if (fs::exists(folder / kAdapterConfigFile)) {
      fail("{} holds an adapter, not a whole model; name its base model, and give this with --lora", folder.string());
    }
    fail("{} is missing; download it from where the weights came", (folder / kConfigFile).string());
  }
  flatten_json_file(file_in(folder, kConfigFile), "", checkpoint.metadata);
  join_quantized_weights(checkpoint);
  const auto add_settings = [&](const fs::path& file, const std::string& prefix) {
    if (fs::exists(folder / file)) flatten_json_file(file_in(folder, file), prefix, checkpoint.metadata);
  };
  for (const fs::path file : kSettingsFiles) add_settings(file, file.stem().string());

  for (const Module& module : module_folders(folder)) {
    add_settings(fs::path(module.folder) / kConfigFile, module.key + ".config");
    for (const std::string_view file : kWeightsFiles) {
      if (!fs::exists(folder / module.folder / file)) continue;
      add_weights(file_in(folder, fs::path(module.folder) / file), module.key + ".", checkpoint.tensors);
      break;
    }
  }
  return checkpoint;
}

}  // namespace inferrel

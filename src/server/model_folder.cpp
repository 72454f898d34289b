#include "server/model_folder.h"

#include <algorithm>

#include "loading/model_file.h"
#include "loading/ollama.h"

namespace inferrel::server {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code unreadable;
  std::vector<fs::path> paths{fs::directory_iterator(folder, unreadable), {}};
  std::ranges::sort(paths);
  return paths;
}

/// Not a vision projector, nor a later part of a split file.
bool is_gguf_model(const fs::path& path) {
  return path.extension() == ".gguf" && path.filename().string().find("mmproj") == std::string::npos &&
         split_parts(path.string()).front() == path.string();
}

}  // namespace

std::vector<ModelSource> find_models(const fs::path& folder) {
  std::vector<ModelSource> models;
  for (auto& [name, blob] : list_ollama_models(folder)) models.push_back({name, std::move(blob)});
  for (const fs::path& path : entries_of(folder)) {
    if (is_gguf_model(path)) models.push_back({name_of_model(path), path});
    std::vector<fs::path> files = entries_of(path);
    const bool has_config = std::ranges::count(files, path / "config.json") > 0;
    std::erase_if(files, std::not_fn(is_gguf_model));
    if (has_config && files.empty()) models.push_back({path.filename().string(), path});
    for (const fs::path& file : files) {
      models.push_back({files.size() == 1 ? path.filename().string() : name_of_model(file), file});
    }
  }
  return models;
}

std::string name_of_model(const fs::path& path) {
  constexpr std::string_view kPartMark = "-00001-of-00002";
  const fs::path whole = fs::absolute(path).lexically_normal();
  if (whole.extension() != ".gguf") return (whole.has_filename() ? whole : whole.parent_path()).filename().string();
  const std::string stem = whole.stem().string();
  return split_parts(whole.string()).size() > 1 ? stem.substr(0, stem.size() - kPartMark.size()) : stem;
}

}  // namespace inferrel::server

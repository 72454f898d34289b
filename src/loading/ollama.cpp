#include "loading/ollama.h"

#include <algorithm>

#include "base/environment.h"
#include "base/error.h"
#include "base/strings.h"
#include "loading/flat_json.h"
#include "loading/model_file.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> stores() {
  if (const std::string chosen = environment({"OLLAMA_MODELS"}); !chosen.empty()) return {chosen};
  // The second is where Ollama's Linux service keeps its models.
  return {fs::path(home_folder()) / ".ollama/models", "/usr/share/ollama/.ollama/models"};
}

/// host/namespace/model/tag, with Ollama's defaults for the parts that the name leaves out.
std::string manifest_name(std::string_view name) {
  const size_t colon = name.rfind(':');
  const bool has_tag = colon != name.npos && name.find('/', colon) == name.npos;
  const auto slashes = std::ranges::count(name, '/');
  return str("{}{}{}/{}", slashes < 2 ? "registry.ollama.ai/" : "", slashes < 1 ? "library/" : "",
             has_tag ? name.substr(0, colon) : name, has_tag ? name.substr(colon + 1) : "latest");
}

fs::path model_blob(const fs::path& store, const fs::path& manifest_path, std::string_view name) {
  Metadata manifest;
  flatten_json_file(manifest_path, "", manifest);
  std::string blob;
  for (const std::string& layer : item_keys(manifest, "layers", "mediaType")) {
    const std::string kind = manifest.string(layer + ".mediaType");
    if (kind == "application/vnd.ollama.image.model") blob = manifest.string(layer + ".digest");
    if (kind == "application/vnd.ollama.image.adapter") {
      fail("Ollama's {} applies an adapter, which is not supported; name its base model, or merge the two", name);
    }
  }
  if (blob.empty()) fail("Ollama's {} has no GGUF weights on this machine; name another model", name);
  std::ranges::replace(blob, ':', '-');
  if (!stays_inside(blob)) fail_damaged(manifest_path.string(), "its digest is not valid");
  fs::path path = store / "blobs" / blob;
  if (!fs::exists(path)) fail("{} is missing; run `ollama pull {}`", path.string(), name);
  return path;
}

}  // namespace

std::optional<fs::path> find_ollama_model(std::string_view name) {
  const std::string relative = manifest_name(name);
  if (!stays_inside(relative)) return std::nullopt;
  for (const fs::path& store : stores()) {
    const fs::path manifest = store / "manifests" / relative;
    std::error_code unreadable;
    if (fs::is_regular_file(manifest, unreadable)) return model_blob(store, manifest, name);
  }
  return std::nullopt;
}

std::map<std::string, fs::path> list_ollama_models(const fs::path& store) {
  std::map<std::string, fs::path> models;
  const fs::path manifests = store / "manifests";
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(manifests, absent)) {
    if (!entry.is_regular_file()) continue;
    std::string name = entry.path().parent_path().lexically_relative(manifests).generic_string();
    for (const std::string_view usual : {"registry.ollama.ai/", "library/"}) {
      if (name.starts_with(usual)) name.erase(0, usual.size());
    }
    if (const std::string tag = entry.path().filename().string(); tag != "latest") name += ":" + tag;
    try {
      models.emplace(name, model_blob(store, entry.path(), name));
    } catch (const Error&) {
      continue;  // such as one that runs in Ollama's cloud
    }
  }
  return models;
}

}  // namespace inferrel

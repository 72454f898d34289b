#include "loading/locate.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "base/error.h"
#include "loading/hub/pull.h"
#include "loading/model_file.h"
#include "loading/ollama.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

bool is_hub_word(std::string_view word) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) || c == '-' || c == '_' || c == '.'; };
  // "--" separates the words in the cache's folder names.
  return !word.empty() && word.front() != '.' && word.find("--") == word.npos && std::ranges::all_of(word, allowed);
}

std::optional<hub::ModelName> parse_hub_name(std::string_view name) {
  const size_t colon = name.find(':');
  const std::string_view repository = name.substr(0, colon);
  const size_t slash = repository.find('/');
  if (slash == name.npos || !is_hub_word(repository.substr(0, slash)) || !is_hub_word(repository.substr(slash + 1))) {
    return std::nullopt;
  }
  return hub::ModelName{std::string(repository), std::string(colon == name.npos ? "" : name.substr(colon + 1))};
}

std::optional<hub::ModelName> parse_hub_address(std::string_view name) {
  for (const std::string_view site : {"hf.co/", "huggingface.co/", "https://hf.co/", "https://huggingface.co/"}) {
    if (name.starts_with(site)) return parse_hub_name(name.substr(site.size()));
  }
  return std::nullopt;
}

/// `models/x.gguf` has the form of a hub name, but is far more likely a mistyped path.
bool looks_like_path(const fs::path& name) {
  constexpr std::array kEndings = {".gguf", ".safetensors", ".json", ".bin"};
  return std::ranges::count(kEndings, name.extension().string()) > 0 || fs::is_directory(name.parent_path());
}

}  // namespace

fs::path locate_model(std::string_view name, const HubOptions& options) try {
  if (fs::exists(name)) return name;
  if (const auto stored = find_ollama_model(name)) return *stored;

  if (const auto model = parse_hub_address(name)) return hub::pull(*model, options);
  const auto model = parse_hub_name(name);
  if (!model) {
    fail("{}: no such file or folder, nor a model that Ollama has stored; give a path, or a hub name as owner/name",
         printable(name));
  }
  if (looks_like_path(model->repository) && !hub::is_known(*model)) {
    fail("{0}: no such file or folder; check the path, or write hf.co/{0} for a model on the hub", printable(name));
  }
  return hub::pull(*model, options);
} catch (const fs::filesystem_error& error) {
  fail("cannot use {}: {}; check the path and its permissions", printable(error.path1().string()),
       error.code().message());
}

fs::path locate_companion(const fs::path& folder, std::string_view repository, std::string_view file,
                          const HubOptions& options) {
  const std::string_view name = repository.substr(repository.find('/') + 1);
  for (const fs::path& place : {folder / name, folder / ".." / name}) {
    std::error_code unreadable;
    if (folder.empty() || !fs::exists(place / file, unreadable)) continue;
    if (place == folder / name) file_in(folder, fs::path(name) / file);
    return place;
  }
  try {
    return hub::pull({.repository = std::string(repository), .quant = {}, .only_file = std::string(file)}, options);
  } catch (const std::runtime_error& error) {
    fail("the model also needs {}{}{}, which may be put in {}: {}", file, file.empty() ? "" : " of ", repository,
         (folder / name).string(), error.what());
  }
}

fs::path locate_hub_model(std::string_view name, const HubOptions& options) {
  if (const auto model = parse_hub_address(name)) return hub::pull(*model, options);
  if (const auto model = parse_hub_name(name)) return hub::pull(*model, options);
  fail("{} is not the name of a model on the Hugging Face hub; write hf.co/owner/name[:quant]", printable(name));
}

}  // namespace inferrel

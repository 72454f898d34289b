#include "loading/hub/selection.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "loading/folder_loader.h"
#include "loading/model_file.h"

namespace inferrel::hub {
namespace {

using Paths = std::vector<std::string>;

constexpr std::array kTokenizerFiles = {"tokenizer.json",    "tokenizer_config.json", "special_tokens_map.json",
                                        "added_tokens.json", "chat_template.jinja",   "chat_template.json"};
/// What tokenizer.json replaced.
constexpr std::array kOlderTokenizerFiles = {"vocab.txt",       "vocab.json",
                                             "merges.txt",      "tokenizer.model",
                                             "spiece.model",    "sentencepiece.bpe.model",
                                             "tokenizer.jsonl", "rwkv_vocab_v20230424.txt"};

/// The first part of each GGUF file that is a model, and not a companion of one. Shortest name first.
Paths gguf_models(const Revision& revision) {
  Paths models;
  for (const auto& entry : revision.files) {
    const std::string name = ascii_lowercase(std::filesystem::path(entry.first).filename().string());
    const bool is_companion = name.find("mmproj") != name.npos || name.starts_with("mtp-") ||
                              name.starts_with("imatrix") || name.ends_with("imatrix.gguf");
    if (name.ends_with(".gguf") && !is_companion && split_parts(entry.first).front() == entry.first) {
      models.push_back(entry.first);
    }
  }
  std::ranges::sort(models, {}, [](const std::string& path) { return std::pair(path.size(), path); });
  return models;
}

/// As a whole word: neither F16 is in "m-BF16.gguf", nor Q4_K in "m-Q4_K_M.gguf".
bool has_tag(const std::string& path, const std::string& tag) {
  const std::string text = str("/{}/", ascii_lowercase(path));
  const std::string word = ascii_lowercase(tag);
  const auto is_one_of = [](std::string_view set, char letter) { return set.find(letter) != set.npos; };
  for (size_t at = text.find(word, 1); at != text.npos; at = text.find(word, at + 1)) {
    if (is_one_of("/-._ ", text[at - 1]) && is_one_of("/-. ", text[at + word.size()])) return true;
  }
  return false;
}

std::string choose_gguf(const ModelName& name, const Paths& models) {
  for (const std::string& tag : name.quant.empty() ? Paths{"Q4_K_M", "Q4_0", "Q8_0"} : Paths{name.quant}) {
    const auto match = std::ranges::find_if(models, [&](const std::string& path) { return has_tag(path, tag); });
    if (match != models.end()) return *match;
  }
  if (name.quant.empty() && models.size() == 1) return models.front();
  std::string choices;
  for (const std::string& path : models) choices += str("{}{}", choices.empty() ? "" : ", ", path);
  fail("{} has no {} file; put one of these names, or its quantization, after a colon: {}", name.repository,
       name.quant.empty() ? "Q4_K_M" : printable(name.quant), printable(choices));
}

Paths training_checkpoints(Paths names) {
  std::erase_if(names, [](const std::string& path) { return !path.ends_with(".pth"); });
  return names;
}

std::string choose_training_checkpoint(const ModelName& name, const Paths& files) {
  const auto matches = [&](const std::string& path) { return path.find(name.quant) != path.npos; };
  if (std::ranges::count_if(files, matches) == 1) return *std::ranges::find_if(files, matches);
  std::string choices;
  for (const std::string& path : files) choices += str("{}{}", choices.empty() ? "" : ", ", path);
  fail("put a part of just one of these names after {} and a colon: {}", name.repository, printable(choices));
}

Paths top_level_files(const Revision& revision) {
  Paths paths;
  for (const auto& [path, file] : revision.files) {
    if (path.find('/') == path.npos) paths.push_back(path);
  }
  return paths;
}

}  // namespace

std::filesystem::path gather_model(const ModelName& name, const Revision& revision,
                                   const std::filesystem::path& snapshot, const Obtain& obtain) {
  const auto obtain_if_listed = [&](std::string_view path) {
    if (const auto file = revision.files.find(path); file != revision.files.end()) obtain(file->first, file->second);
  };
  const auto obtain_all = [&](const Paths& paths) {
    for (const std::string& path : paths) {
      if (!revision.files.contains(path)) fail("{} lacks {}; use another copy of the model", name.repository, path);
    }
    std::ranges::for_each(paths, obtain_if_listed);
  };

  if (!name.only_file.empty()) {
    obtain_all({name.only_file});
    return snapshot;
  }
  const Paths ggufs = gguf_models(revision);
  const Paths names = top_level_files(revision);
  const auto lists = [&](std::string_view ending) {
    return std::ranges::any_of(names, [&](const std::string& path) { return path.ends_with(ending); });
  };
  const bool has_folder =
      revision.files.contains(kConfigFile) && (lists(".safetensors") || lists(".bin") || lists(".pth"));
  // The first of these that is listed, whole or by its index.
  const auto obtain_first = [&](const std::string& folder, std::span<const std::string_view> files) {
    for (const std::string_view file : files) {
      for (const std::string& path : {str("{}{}", folder, file), str("{}{}{}", folder, file, kIndexEnding)}) {
        if (revision.files.contains(path)) return obtain_if_listed(path);
      }
    }
  };
  if (!has_folder && name.quant.empty() && revision.files.contains(kAdapterConfigFile)) {
    obtain_if_listed(kAdapterConfigFile);
    obtain_first("", kAdapterFiles);
    return snapshot;
  }
  if (!ggufs.empty() && (!has_folder || !name.quant.empty())) {
    const std::string first = choose_gguf(name, ggufs);
    obtain_all(split_parts(first));
    return snapshot / first;
  }
  if (const Paths pickles = training_checkpoints(names); !pickles.empty() && (!has_folder || !name.quant.empty())) {
    const std::string file = choose_training_checkpoint(name, pickles);
    obtain_if_listed(kConfigFile);
    obtain_all({file});
    return snapshot / file;
  }
  if (!has_folder) {
    fail("{} has neither GGUF files nor config.json with weights; look for a conversion of it", name.repository);
  }
  if (!name.quant.empty()) {
    fail("{0} has no GGUF files; leave out :{1}, and pass -q TYPE to quantize while loading", name.repository,
         printable(name.quant));
  }

  obtain_if_listed(kConfigFile);
  std::ranges::for_each(kSettingsFiles, obtain_if_listed);
  std::ranges::for_each(kTokenizerFiles, obtain_if_listed);
  if (!revision.files.contains("tokenizer.json")) std::ranges::for_each(kOlderTokenizerFiles, obtain_if_listed);
  for (const auto& [path, file] : revision.files) {
    if (path.starts_with("additional_chat_templates/") && path.ends_with(".jinja")) obtain(path, file);
  }
  for (const Module& module : module_folders(snapshot)) {
    obtain_if_listed(str("{}/{}", module.folder, kConfigFile));
    obtain_first(module.folder + "/", kWeightsFiles);
  }
  obtain_first("", kWeightsFiles);
  const Paths weights = choose_weights(snapshot, names);
  if (weights.empty())
    fail("{} has no {}; download the weights you want, and name them", name.repository, kWeightsFiles[0]);
  obtain_all(weights);
  return snapshot;
}

}  // namespace inferrel::hub

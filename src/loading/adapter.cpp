#include "loading/adapter.h"

#include <cmath>

#include "base/error.h"
#include "loading/flat_json.h"
#include "loading/folder_loader.h"
#include "loading/model_file.h"
#include "loading/model_loader.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

/// How a format names the two halves of a change: prefix + stem + ending, for the model's stem + `target`.
struct Endings {
  std::string_view prefix, down, up, target;
};

void pair_tensors(Checkpoint::Tensors tensors, const Endings& endings, const auto& scale_for_rank, Adapter& adapter) {
  const auto refuse = [&](const Tensor& tensor) {
    fail("{}: tensor {} is not half of a LoRA pair for a linear layer; merge this adapter into its model instead",
         adapter.path.string(), tensor.origin);
  };
  for (const auto& [name, down] : Checkpoint::Tensors(tensors)) {
    if (!name.starts_with(endings.prefix) || !name.ends_with(endings.down)) continue;
    const std::string stem = name.substr(0, name.size() - endings.down.size());
    const auto up = tensors.extract(str("{}{}", stem, endings.up));
    if (!up) refuse(down);
    for (const Tensor* half : {&down, const_cast<const Tensor*>(&up.mapped())}) {
      if (half->shape.size() != 2 || element_count(half->shape) == 0 || !is_readable(half->type)) refuse(*half);
    }
    if (up.mapped().width() != down.rows()) refuse(down);
    adapter.changes[str("{}{}", stem.substr(std::min(stem.size(), endings.prefix.size())), endings.target)] = {
        down, up.mapped(), scale_for_rank(static_cast<double>(down.rows()))};
    tensors.erase(name);
  }
  if (!tensors.empty()) refuse(tensors.begin()->second);
  if (adapter.changes.empty()) fail("{} holds no tensors; get a complete copy of the adapter", adapter.path.string());
}

Adapter open_peft(const fs::path& folder, double strength) {
  Metadata config;
  flatten_json_file(file_in(folder, kAdapterConfigFile), "", config);
  for (const auto& [key, value] : config.entries()) {
    const bool other_kind = key == "peft_type" && config.string(key) != "LORA";
    const bool other_form = (key == "use_dora" && config.flag(key)) || key.starts_with("alpha_pattern.") ||
                            key.starts_with("layer_replication") || key == "alora_invocation_tokens";
    if (other_kind || other_form) {
      fail("{}: the setting {} = {} is not supported; merge this adapter into its model instead", folder.string(), key,
           to_string(value));
    }
  }
  Checkpoint::Tensors tensors;
  const bool is_pickle = fs::exists(folder / kAdapterFiles[1]) && !fs::exists(folder / kAdapterFiles[0]);
  add_weights(file_in(folder, kAdapterFiles[is_pickle ? 1 : 0]), "", tensors);
  Adapter adapter{folder, Naming::hugging_face, "", config.flag("fan_in_fan_out", false)};
  const double alpha = config.number("lora_alpha");
  const bool by_root = config.flag("use_rslora", false);
  pair_tensors(
      std::move(tensors), {"base_model.model.", ".lora_A.weight", ".lora_B.weight", ".weight"},
      [&](double rank) { return strength * alpha / (by_root ? std::sqrt(rank) : rank); }, adapter);
  return adapter;
}

Adapter open_gguf(const fs::path& path, double strength) {
  Checkpoint file = open_checkpoint(path);
  if (file.metadata.string("adapter.type", "") != "lora" || file.metadata.contains("adapter.alora.invocation_tokens")) {
    fail("{} is not a plain LoRA adapter; name a GGUF adapter, or a folder with {}", path.string(), kAdapterConfigFile);
  }
  Adapter adapter{path, Naming::gguf, file.metadata.string("general.architecture", "")};
  const double alpha = file.metadata.number("adapter.lora.alpha", 0);
  pair_tensors(
      std::move(file.tensors), {"", ".lora_a", ".lora_b", ""},
      [&](double rank) { return alpha == 0 ? strength : strength * alpha / rank; }, adapter);
  return adapter;
}

}  // namespace

Adapter open_adapter(const fs::path& path, double strength) {
  const fs::path folder = fs::is_directory(path) ? path : fs::absolute(path).parent_path();
  const bool is_peft = path.extension() != ".gguf" && fs::exists(path) && fs::exists(folder / kAdapterConfigFile);
  return is_peft ? open_peft(folder, strength) : open_gguf(path, strength);
}

}  // namespace inferrel

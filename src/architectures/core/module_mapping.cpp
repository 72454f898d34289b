#include "architectures/core/module_mapping.h"

#include "base/error.h"
#include "base/strings.h"
#include "layers/pooling.h"
#include "loading/flat_json.h"

namespace inferrel {
namespace {

std::string class_name(const std::string& path) { return path.substr(path.rfind('.') + 1); }

/// A form with no number in GGUF goes by its name. It is refused, if need be, only when no other is chosen.
void map_pooling(FolderView& folder, const std::string& prefix) {
  const Metadata& config = folder.config();
  Metadata::Strings modes = config.strings(prefix + "pooling_mode");
  const std::string flags = prefix + "pooling_mode_";
  for (const auto& [key, value] : config.entries()) {
    if (key.starts_with(flags) && config.flag(key)) modes.push_back(key.substr(flags.size()));
  }
  const std::string mode = modes.size() == 1 ? modes[0] : to_string(Metadata::Value(modes));
  const auto choose = [&](Pooling kind) { folder.set("pooling_type", static_cast<int64_t>(kind)); };
  if (mode == "mean" || mode == "mean_tokens") {
    choose(Pooling::mean);
  } else if (mode == "cls" || mode == "cls_token") {
    choose(Pooling::cls);
  } else if (mode == "lasttoken") {
    choose(Pooling::last);
  } else {
    folder.set("inferrel.pooling", mode == "weightedmean_tokens" ? "weightedmean" : mode);
  }
  if (!config.flag(prefix + "include_prompt", true)) folder.set("inferrel.pools_prompt", false);
}

void map_dense(FolderView& folder, const std::string& module, const std::string& name) {
  const Metadata& config = folder.config();
  folder.require(module + ".config.use_residual", false);
  for (const char* key : {".config.module_input_name", ".config.module_output_name"}) {
    folder.require(module + key, "sentence_embedding");
  }
  folder.rename({{module + ".linear", name}});
  if (!folder.tensors().contains(name + ".weight")) {
    fail("the weights in {} are missing; get a complete copy of the model", config.string(module + ".path", module));
  }
  folder.expect_biases({name}, config.flag(module + ".config.bias", true));
  const std::string function = class_name(config.string(module + ".config.activation_function", "Tanh"));
  if (function != "Identity") folder.set(str("inferrel.{}.activation", name), ascii_lowercase(function));
}

void map_prompts(FolderView& folder) {
  constexpr std::string_view kPrompts = "config_sentence_transformers.prompts.";
  for (const auto& [key, value] : folder.config().entries()) {
    if (key.starts_with(kPrompts)) folder.set("inferrel.prompts." + key.substr(kPrompts.size()), value);
  }
  folder.copy({{"inferrel.default_prompt", "config_sentence_transformers.default_prompt_name"}});
  if (folder.config().flag("sentence_bert_config.do_lower_case", false)) folder.set("inferrel.lowercase", true);
}

}  // namespace

void map_modules(FolderView& folder) {
  const Metadata& config = folder.config();
  const std::vector<std::string> modules = item_keys(config, "modules", "type");
  const bool has_rerank_prompt = folder.checkpoint().metadata.contains("tokenizer.chat_template.rerank");
  int next_dense = 0;
  for (const std::string& module : modules) {
    const std::string type = config.string(module + ".type");
    const std::string name = class_name(type);
    // Whoever takes the vectors gives them unit length, or chooses not to.
    const bool ends = module == modules.back() && (name == "Normalize" || (name == "LogitScore" && has_rerank_prompt));
    if (name == "Pooling" && next_dense == 0) {
      map_pooling(folder, module + ".config.");
      next_dense = 2;
    } else if (name == "Dense" && next_dense != 0) {
      map_dense(folder, module, str("dense_{}", next_dense++));
    } else if (name != "Transformer" && !ends) {
      fail("the module {} is not supported at its place in modules.json; use a model without it", type);
    }
  }
  if (next_dense != 0 && !config.flag("is_causal", true)) folder.set("attention.causal", false);
  map_prompts(folder);
}

void map_labels(FolderView& folder) {
  const auto head = folder.tensors().find("cls.output.weight");
  if (head == folder.tensors().end()) return;
  const Metadata& config = folder.config();
  Metadata::Strings labels;
  for (int64_t label = 0; label < checked_size("num_labels", head->second.rows()); ++label) {
    labels.push_back(config.string(str("id2label.{}", label), str("LABEL_{}", label)));
  }
  folder.set("classifier.output_labels", labels);
  folder.copy({{"inferrel.classifier.problem", "problem_type"}});
  if (!config.contains("modules.1.type")) folder.set("pooling_type", kPoolingForScores);
}

}  // namespace inferrel

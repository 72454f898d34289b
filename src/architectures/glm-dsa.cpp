// GLM-5: DeepSeek V3.2, in which several layers may share one indexer's picks.

#include <algorithm>

#include "architectures/core/folder_settings.h"
#include "architectures/deepseek32.h"

namespace inferrel {
namespace {

/// The settings say which layers have an indexer in one of three ways.
Metadata::Integers indexer_layers(const FolderView& folder) {
  const Metadata& config = folder.config();
  Metadata::Strings types = config.strings(config.contains("indexer_types") ? "indexer_types" : "index_topk_pattern");
  if (std::get_if<std::string>(config.find("index_topk_pattern")) && !config.contains("indexer_types")) {
    types.clear();
    for (const char letter : config.string("index_topk_pattern")) types.emplace_back(letter == 'F' ? "full" : "shared");
  }
  const int64_t period = std::max<int64_t>(1, config.integer("index_topk_freq", 1));
  const int64_t offset = std::clamp<int64_t>(config.integer("index_skip_topk_offset", 2), -kMostLayers, kMostLayers);
  return for_each_layer(folder, [&](int64_t layer) {
    if (!types.empty()) return layer_entry(types, "indexer_types", layer) == "full";
    return std::max<int64_t>(layer - offset + 1, 0) % period == 0;
  });
}

class GlmDsa : public DeepSeek32 {
  RopePairs indexer_pairs() const override { return RopePairs::neighbours; }

  bool has_indexer(const Scope& layer) const override {
    // The first files of GLM-5.2, which its context tells from the earlier models, do not say.
    const bool usual = layer.size("context_length") < 1 << 20 || layer.layer() < 2 || layer.layer() % 4 == 2;
    return layer.integer("attention.indexer.types", usual) != 0;
  }

  void map_folder(FolderView& folder) const override {
    DeepSeek32::map_folder(folder);
    folder.set("attention.indexer.types", indexer_layers(folder));
  }
};

REGISTER_ARCHITECTURE(GlmDsa, {.name = "glm-dsa", .hf = {"GlmMoeDsaForCausalLM"}});

}  // namespace
}  // namespace inferrel

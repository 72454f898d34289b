// SmolLM3: Llama without RoPE on every fourth layer.

#include "architectures/llama.h"

namespace inferrel {
namespace {

class SmolLm3 : public Llama {
  Value block(const Scope& layer, Value x) const override {
    AttentionOptions options;
    if (layer.in_pattern("rope.layers", "rope.period", 4)) options.rope = RopePairs::neighbours;
    return llama_block(layer, x, options);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume(
        {{"tie_word_embeddings", true}, {"use_sliding_window", false}, {"rope_theta", 2e6}, {"rms_norm_eps", 1e-6}});
    if (!folder.config().contains("layer_types")) folder.require("use_sliding_window", false);
    Llama::map_folder(folder);
    // Despite its name, the list marks the layers that have RoPE.
    folder.copy({{"inferrel.rope.layers", "no_rope_layers"}, {"inferrel.rope.period", "no_rope_layer_interval"}});
  }
};

REGISTER_ARCHITECTURE(SmolLm3, {.name = "smollm3", .hf = {"SmolLM3ForCausalLM"}});

}  // namespace
}  // namespace inferrel

// OLMo 2 and 3: norms on each branch's output, and across the heads of queries and keys. OLMo 3 adds sliding layers.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Olmo2 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const AttentionOptions options{.rope = RopePairs::halves,
                                   .qk_norm = rms_norm_across_heads,
                                   .window_period = 4,
                                   .window_rope_base = layer.number("rope.freq_base", 10000)};
    x += rms_norm(layer["post_attention_norm"], attention(layer, x, options));
    return x + rms_norm(layer["post_ffw_norm"], gated_mlp(layer, x, Activation::silu));
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"rms_norm_eps", 1e-5}});
    if (folder.config().string("model_type", "") == "olmo3")
      folder.assume({{"sliding_window", 4096}, {"rope_theta", 5e5}});
    folder.require("rope_parameters.sliding_attention.rope_type", "default");
    folder.rename(
        {{"post_attention_layernorm", "post_attention_norm"}, {"post_feedforward_layernorm", "post_ffw_norm"}});
    map_standard(folder);
    map_rope(folder, "rope_parameters.full_attention.");
    folder.copy({{"rope.freq_base_swa", "rope_parameters.sliding_attention.rope_theta"}});
  }
};

REGISTER_ARCHITECTURE(Olmo2, {.name = "olmo2", .hf = {"Olmo2ForCausalLM", "Olmo3ForCausalLM"}});

}  // namespace
}  // namespace inferrel

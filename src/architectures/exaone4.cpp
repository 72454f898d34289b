// EXAONE 4 and the text model of 4.5: norms on each branch's output. Beside sliding layers, full ones have no RoPE.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Exaone4 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    AttentionOptions options{.qk_norm = rms_norm, .window_period = 4};
    if (layer.integer("attention.sliding_window", 0) == attention_core(layer, options).window)
      options.rope = RopePairs::halves;
    x += rms_norm(layer["post_attention_norm"], attention(layer, x, options));
    return x + rms_norm(layer["post_ffw_norm"], gated_mlp(layer, x, Activation::silu));
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"rms_norm_eps", 1e-5}});
    folder.drop({"visual", "mtp"});
    folder.rename(
        {{"post_attention_layernorm", "post_attention_norm"}, {"post_feedforward_layernorm", "post_ffw_norm"}});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(Exaone4, {.name = "exaone4", .hf = {"Exaone4ForCausalLM", "Exaone4_5_ForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

// Phi-3 and Phi-4: Llama with fused projections, and LongRoPE in the models with long contexts.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Phi3 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"original_max_position_embeddings", 4096}, {"sliding_window", 0}});
    folder.drop({"vision_tower", "mm_projector"});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(Phi3, {.name = "phi3", .hf = {"Phi3ForCausalLM", "Phi4ForCausalLMV"}});

}  // namespace
}  // namespace inferrel

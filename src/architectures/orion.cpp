// Orion: Llama with layer norms.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Orion : public LayerNormDecoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, layer_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    return x + gated_mlp(layer, layer_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}});
    folder.alias({{"layer_norm_eps", "rms_norm_eps"}, {"max_position_embeddings", "max_sequence_length"}});
    map_standard(folder);
    folder.expect_biases({"attn_norm", "ffn_norm", "output_norm"}, true);
  }
};

REGISTER_ARCHITECTURE(Orion, {.name = "orion", .hf = {"OrionForCausalLM"}});

}  // namespace
}  // namespace inferrel

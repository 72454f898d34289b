// OLMo: Llama with layer norms that have no weights, and clamped queries, keys and values.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Olmo : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, bare_layer_norm(layer, x), {.rope = RopePairs::neighbours});
    return x + gated_mlp(layer, bare_layer_norm(layer, x), Activation::silu);
  }

  Value final_norm(const Scope& model, Value x) const override { return bare_layer_norm(model, x); }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}});
    map_standard(folder);
    folder.set("attention.layer_norm_epsilon", 1e-5);
    folder.copy({{"attention.clamp_kqv", "clip_qkv"}});
    pair_rope_neighbours(folder);
  }
};

REGISTER_ARCHITECTURE(Olmo, {.name = "olmo", .hf = {"OlmoForCausalLM", "OLMoForCausalLM"}});

}  // namespace
}  // namespace inferrel

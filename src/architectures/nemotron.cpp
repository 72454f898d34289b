// Nemotron-4 and Minitron: layer norms, RoPE on part of each head, and a plain MLP with a squared ReLU.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Nemotron : public LayerNormDecoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, layer_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    return x + mlp(layer, layer_norm(layer["ffn_norm"], x), Activation::relu_squared);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"partial_rotary_factor", 0.5}, {"norm_eps", 1e-5}});
    folder.alias({{"layer_norm_eps", "norm_eps"}});
    map_standard(folder);
    folder.expect_biases({"attn_norm", "ffn_norm", "output_norm"}, true);
    folder.transform({"attn_norm.weight", "ffn_norm.weight", "output_norm.weight"}, plus_one);
  }
};

REGISTER_ARCHITECTURE(Nemotron, {.name = "nemotron", .hf = {"NemotronForCausalLM"}});

}  // namespace
}  // namespace inferrel

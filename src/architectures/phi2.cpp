// Phi-1 to Phi-2: attention and a plain MLP side by side after one layer norm, with biases everywhere.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Phi2 : public LayerNormDecoder {
  void build(GraphBuilder& graph, const Scope& model) const override { Decoder::build(graph, model.with_biases()); }

  Value block(const Scope& layer, Value x) const override {
    const Value normed = layer_norm(layer["attn_norm"], x);
    x += attention(layer, normed, {.rope = RopePairs::halves, .qk_norm = has_qk_norm(layer) ? layer_norm : nullptr});
    return x + mlp(layer, normed, Activation::gelu_tanh);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"partial_rotary_factor", 0.5}, {"layer_norm_eps", 1e-5}});
    folder.copy({{"inferrel.qk_norm", "qk_layernorm"}});
    folder.rename({{"q_layernorm", "q_norm"},
                   {"k_layernorm", "k_norm"},
                   {"self_attn.dense", "attn_output"},
                   {"mlp.fc1", "ffn_up"},
                   {"mlp.fc2", "ffn_down"},
                   {"final_layernorm", "output_norm"}});
    map_standard(folder);
    folder.expect_biases({"output"}, true);
  }
};

REGISTER_ARCHITECTURE(Phi2, {.name = "phi2", .hf = {"PhiForCausalLM"}});

}  // namespace
}  // namespace inferrel

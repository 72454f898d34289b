// Jais: GPT-2 with ALiBi, a gated MLP, and scores divided by the width of a head and not by its root.

#include "architectures/core/decoder.h"
#include "architectures/core/gpt_mapping.h"

namespace inferrel {
namespace {

Tensor times(const Tensor& tensor, double factor) {
  return compute(tensor, tensor.shape, [factor](Floats values) {
    for (float& value : values) value *= static_cast<float>(factor);
    return values;
  });
}

class Jais : public LayerNormDecoder {
  void build(GraphBuilder& graph, const Scope& model) const override { Decoder::build(graph, model.with_biases()); }

  Value block(const Scope& layer, Value x) const override {
    const double scale = 1 / static_cast<double>(attention_core(layer).key_width);
    x += attention(layer, layer_norm(layer["attn_norm"], x), {.scale = scale, .alibi = 8});
    return x + gated_mlp(layer, layer_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.alias({{"embeddings_scale", "mup_embeddings_scale"}, {"scale_qk_dot_by_d", "mup_scale_qk_dot_by_d"}});
    folder.assume({{"scale_qk_dot_by_d", false},
                   {"width_scale", config.number("mup_output_alpha", 1) * config.number("mup_width_scale", 1)}});
    folder.require("scale_qk_dot_by_d", true);
    folder.require("activation_function", "swiglu");
    folder.require("position_embedding_type", "alibi");
    folder.require("alibi_scaling.type", "none");
    folder.drop({"relative_pe.slopes"});  // the usual ones, never trained
    transpose_gpt2_weights(folder);
    folder.rename({{"mlp.c_fc2", "ffn_gate"}});
    map_gpt(folder);
    folder.set("inferrel.activation", "silu");
    folder.set("attention.max_alibi_bias", 8.0);

    // GGUF folds a factor into the embedding and another into the head, which unties them.
    Checkpoint::Tensors& tensors = folder.tensors();
    if (tensors.contains("token_embd.weight")) tensors.emplace("output.weight", tensors.at("token_embd.weight"));
    folder.transform({"token_embd"},
                     [&](const Tensor& table) { return times(table, config.number("embeddings_scale", 1)); });
    folder.transform({"output"}, [&](const Tensor& head) { return times(head, config.number("width_scale")); });
  }
};

REGISTER_ARCHITECTURE(Jais, {.name = "jais", .hf = {"JAISLMHeadModel"}});

}  // namespace
}  // namespace inferrel

// BLOOM: GPT-2's block with ALiBi in place of learned positions, and a norm on the embeddings.

#include "architectures/core/decoder.h"
#include "architectures/core/gpt_mapping.h"

namespace inferrel {
namespace {

class Bloom : public LayerNormDecoder {
  void build(GraphBuilder& graph, const Scope& model) const override { Decoder::build(graph, model.with_biases()); }

  Value embedding(const Scope& model, Value tokens) const override {
    return layer_norm(model["token_embd_norm"], token_embedding(model, tokens));
  }

  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, layer_norm(layer["attn_norm"], x), {.alibi = 8});
    return x + mlp(layer, layer_norm(layer["ffn_norm"], x), Activation::gelu_tanh);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"seq_length", 2048}});  // as in training; few folders state it
    folder.alias({{"max_position_embeddings", "seq_length"}});
    folder.rename({{"word_embeddings_layernorm", "token_embd_norm"}});
    map_gpt(folder);
    ungroup_qkv(folder);
  }
};

REGISTER_ARCHITECTURE(Bloom, {.name = "bloom", .hf = {"BloomForCausalLM", "BloomModel"}});

}  // namespace
}  // namespace inferrel

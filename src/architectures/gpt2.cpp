// GPT-2: learned positions, layer norms and a plain MLP, all with biases.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Gpt2 : public Decoder {
  void build(GraphBuilder& graph, const Scope& model) const override { Decoder::build(graph, model.with_biases()); }

  Value embedding(const Scope& model, Value tokens) const override {
    return token_embedding(model, tokens) + position_embedding(model, tokens);
  }

  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, layer_norm(layer["attn_norm"], x));
    return x + mlp(layer, layer_norm(layer["ffn_norm"], x), Activation::gelu_tanh);
  }

  Value logits(const Scope& model, Value x) const override {
    return output_head(model, layer_norm(model["output_norm"], x));
  }

  void map_folder(FolderView& folder) const override {
    folder.require("scale_attn_weights", true);
    folder.require("scale_attn_by_inverse_layer_idx", false);
    folder.assume({{"n_inner", 4 * folder.size("n_embd")}});
    folder.alias({{"hidden_size", "n_embd"},
                  {"num_hidden_layers", "n_layer"},
                  {"num_attention_heads", "n_head"},
                  {"intermediate_size", "n_inner"},
                  {"max_position_embeddings", "n_positions"},
                  {"layer_norm_eps", "layer_norm_epsilon"},
                  {"hidden_act", "activation_function"}});
    folder.drop({"attn.bias", "attn.masked_bias"});  // stored masks
    folder.transform({"c_attn.weight", "c_proj.weight", "c_fc.weight"}, transpose);
    folder.rename({{"^transformer", ""},
                   {"^h", "blk"},
                   {"wte", "token_embd"},
                   {"wpe", "position_embd"},
                   {"ln_1", "attn_norm"},
                   {"ln_2", "ffn_norm"},
                   {"ln_f", "output_norm"},
                   {"attn.c_attn", "attn_qkv"},
                   {"attn.c_proj", "attn_output"},
                   {"mlp.c_fc", "ffn_up"},
                   {"mlp.c_proj", "ffn_down"}});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(Gpt2, {.name = "gpt2", .hf = {"GPT2LMHeadModel"}});

}  // namespace
}  // namespace inferrel

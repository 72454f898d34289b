// GPT-NeoX and Pythia: RoPE on part of each head, with attention and the MLP side by side or in turn.

#include "architectures/core/decoder.h"
#include "architectures/core/gpt_mapping.h"

namespace inferrel {
namespace {

class GptNeoX : public LayerNormDecoder {
  void build(GraphBuilder& graph, const Scope& model) const override { Decoder::build(graph, model.with_biases()); }

  Value block(const Scope& layer, Value x) const override {
    const Value attended = x + attention(layer, layer_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    const Value input = layer.flag("use_parallel_residual") ? x : attended;
    return attended + mlp(layer, layer_norm(layer["ffn_norm"], input), Activation::gelu);
  }

  void map_folder(FolderView& folder) const override {
    folder.alias({{"partial_rotary_factor", "rotary_pct"}, {"rope_theta", "rotary_emb_base"}});
    folder.assume({{"tie_word_embeddings", false}, {"partial_rotary_factor", 0.25}});
    folder.require("attention_bias", true);
    folder.set("use_parallel_residual", folder.config().flag("use_parallel_residual", true));
    folder.drop({"attention.bias", "attention.masked_bias"});  // stored masks
    folder.rename({{"^gpt_neox", ""},
                   {"embed_in", "token_embd"},
                   {"embed_out", "output"},
                   {"final_layer_norm", "output_norm"},
                   {"attention", "self_attention"}});
    map_gpt(folder);
    ungroup_qkv(folder);
  }
};

REGISTER_ARCHITECTURE(GptNeoX, {.name = "gptneox", .hf = {"GPTNeoXForCausalLM"}});

}  // namespace
}  // namespace inferrel

// DBRX: layer norms, clamped queries, keys and values, and experts.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Dbrx : public LayerNormDecoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, layer_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    return x + mixture(layer, layer_norm(layer["attn_output_norm"], x));
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"layer_norm_eps", 1e-5}, {"num_key_value_heads", 1}});
    folder.alias({{"hidden_size", "d_model"},
                  {"num_hidden_layers", "n_layers"},
                  {"num_attention_heads", "n_heads"},
                  {"max_position_embeddings", "max_seq_len"},
                  {"num_key_value_heads", "attn_config.kv_n_heads"},
                  {"intermediate_size", "ffn_config.ffn_hidden_size"},
                  {"num_experts", "ffn_config.moe_num_experts"},
                  {"num_experts_per_tok", "ffn_config.moe_top_k"},
                  {"hidden_act", "ffn_config.ffn_act_fn.name"}});
    // The order of the norm that the chosen weights are divided by. A null, for none, looks like an absent setting.
    constexpr std::string_view kOrder = "ffn_config.moe_normalize_expert_weights";
    folder.config().number(kOrder);
    folder.require(kOrder, 1.0);
    folder.rename({{"^transformer", ""},
                   {"^blocks", "blk"},
                   {"^wte", "token_embd"},
                   {"^norm_f", "output_norm"},
                   {"norm_attn_norm.norm_1", "attn_norm"},
                   {"norm_attn_norm.attn.Wqkv", "attn_qkv"},
                   {"norm_attn_norm.attn.out_proj", "attn_output"},
                   {"norm_attn_norm.norm_2", "attn_output_norm"},
                   {"ffn.router.layer", "ffn_gate_inp"},
                   {"ffn.experts.mlp.w1", "ffn_gate_exps.weight"},
                   {"ffn.experts.mlp.v1", "ffn_up_exps.weight"},
                   {"ffn.experts.mlp.w2", "ffn_down_exps.weight"}});
    const Shape stack{folder.size("num_experts"), folder.size("intermediate_size"), folder.size("hidden_size")};
    folder.transform({"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"},
                     [&](const Tensor& rows) { return reshape(rows, stack); });
    folder.transform({"ffn_down_exps"}, transpose);
    map_standard(folder);
    folder.set("attention.clamp_kqv", folder.config().number("attn_config.clip_qkv", 0));
    folder.copy({{"rope.freq_base", "attn_config.rope_theta"}});
  }
};

REGISTER_ARCHITECTURE(Dbrx, {.name = "dbrx", .hf = {"DbrxForCausalLM"}});

}  // namespace
}  // namespace inferrel

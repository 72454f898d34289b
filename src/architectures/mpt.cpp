// MPT: GPT-2's block, mostly with ALiBi and without biases.

#include <cmath>

#include "architectures/core/decoder.h"
#include "architectures/core/gpt_mapping.h"

namespace inferrel {
namespace {

class Mpt : public LayerNormDecoder {
  Value embedding(const Scope& model, Value tokens) const override {
    const Value x = token_embedding(model, tokens);
    const bool learned = model["position_embd"].has() || model.number("attention.max_alibi_bias", 0) == 0;
    return learned ? x + position_embedding(model, tokens) : x;
  }

  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, layer_norm(layer["attn_norm"], x),
                   {.qk_norm = has_qk_norm(layer) ? layer_norm_across_heads : nullptr});
    return x + mlp(layer, layer_norm(layer["ffn_norm"], x), Activation::gelu);
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.require("attn_config.prefix_lm", false);
    folder.require("attn_config.rope", false);
    folder.require("attn_config.qk_gn", false);
    folder.require("attn_config.sliding_window_size", -1);
    folder.require("ffn_config.ffn_act_fn.name", "gelu");
    folder.require("logit_scale", 1.0);
    if (config.string("norm_type", "") != "layernorm") folder.require("norm_type", "low_precision_layernorm");
    folder.alias({{"hidden_size", "d_model"},
                  {"num_hidden_layers", "n_layers"},
                  {"num_attention_heads", "n_heads"},
                  {"num_key_value_heads", "attn_config.kv_n_heads"},
                  {"max_position_embeddings", "max_seq_len"}});
    if (config.string("attn_config.attn_type", "") == "multiquery_attention")
      folder.assume({{"num_key_value_heads", 1}});
    folder.assume({{"intermediate_size", std::floor(config.number("expansion_ratio", 4) * config.number("d_model"))}});
    folder.set("attention.max_alibi_bias",
               config.flag("attn_config.alibi", true) ? config.number("attn_config.alibi_bias_max", 8) : 0);
    folder.copy({{"attention.clamp_kqv", "attn_config.clip_qkv"},
                 {"attention.scale", "attn_config.softmax_scale"},
                 {"inferrel.qk_norm", "attn_config.qk_ln"}});
    folder.rename({{"blocks", "blk"},
                   {"norm_1", "attn_norm"},
                   {"norm_2", "ffn_norm"},
                   {"norm_f", "output_norm"},
                   {"attn.Wqkv", "attn_qkv"},
                   {"attn.q_ln", "attn_q_norm"},
                   {"attn.k_ln", "attn_k_norm"},
                   {"attn.out_proj", "attn_output"},
                   {"ffn.up_proj", "ffn_up"},
                   {"ffn.down_proj", "ffn_down"}});
    map_gpt(folder);
    folder.expect_biases({"attn_qkv", "attn_output", "ffn_up", "ffn_down"}, !config.flag("no_bias", true));
  }
};

REGISTER_ARCHITECTURE(Mpt, {.name = "mpt", .hf = {"MPTForCausalLM", "MptForCausalLM"}});

}  // namespace
}  // namespace inferrel

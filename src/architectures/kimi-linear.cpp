// Kimi Linear: a delta rule that forgets each column of its keys at its own pace, and latent attention without
// positions in every fourth layer.

#include <algorithm>

#include "architectures/core/decoder.h"
#include "architectures/core/expert_mapping.h"
#include "architectures/core/folder_settings.h"
#include "architectures/core/latent_mapping.h"
#include "architectures/core/state_space_mapping.h"
#include "base/error.h"
#include "layers/delta_rule.h"
#include "layers/state_space.h"

namespace inferrel {
namespace {

Value delta_attention(const Scope& layer, Value x) {
  const int64_t heads = layer.size("attention.head_count");
  const int64_t head_width = layer.size("kda.head_dim");
  const int64_t width = heads * head_width;
  const int64_t taps = layer.size("ssm.conv_kernel");
  const auto convolved = [&](char part) {
    const Scope conv = layer[str("ssm_conv1d_{}", part)];
    const Floats weights = transpose(reshape(conv.tensor({width, 1, taps}), {width, taps})).floats();
    return activate(causal_conv(conv.name(), linear(layer[str("attn_{}", part)], x, width), weights), Activation::silu);
  };
  const auto low_rank = [&](char part) {
    return linear(layer[str("ssm_{}_b", part)], linear(layer[str("ssm_{}_a", part)], x, head_width), width);
  };
  const Value mixed =
      gated_delta_rule(layer, {heads, convolved('q'), convolved('k'), convolved('v'), low_rank('f'),
                               linear(layer["ssm_beta"], x, heads), layer["ssm_a"].floats({heads, 1}, "")});
  return linear(layer["attn_output"], mixed * activate(low_rank('g'), Activation::sigmoid), x.width());
}

void map_delta_attention(FolderView& folder) {
  folder.alias({{"linear_head_dim", "linear_attn_config.head_dim"},
                {"linear_num_heads", "linear_attn_config.num_heads"},
                {"linear_conv_kernel_dim", "linear_attn_config.short_conv_kernel_size"}});
  folder.require("linear_num_heads", folder.size("num_attention_heads"));
  folder.copy({{"kda.head_dim", "linear_head_dim"}, {"ssm.conv_kernel", "linear_conv_kernel_dim"}});
  folder.rename({{"self_attn.forget_gate", "self_attn"},
                 {"self_attn.q_conv1d", "ssm_conv1d_q"},
                 {"self_attn.k_conv1d", "ssm_conv1d_k"},
                 {"self_attn.v_conv1d", "ssm_conv1d_v"},
                 {"self_attn.f_a_proj", "ssm_f_a"},
                 {"self_attn.f_b_proj", "ssm_f_b"},
                 {"self_attn.g_a_proj", "ssm_g_a"},
                 {"self_attn.g_b_proj", "ssm_g_b"},
                 {"self_attn.b_proj", "ssm_beta"},
                 {"self_attn.dt_bias", "ssm_dt.bias"},
                 {"self_attn.A_log", "ssm_a"},
                 {"self_attn.o_norm", "ssm_norm"}});
  folder.transform({"ssm_a"}, rates_from_logs);
  // `transformers` holds the three convolutions as one.
  const int64_t width = folder.size("num_attention_heads") * folder.size("linear_head_dim");
  folder.transform({"self_attn.conv1d"}, [](const Tensor& all) { return reshape(all, {all.rows(), all.width()}); });
  folder.split_rows("self_attn.conv1d", {{"ssm_conv1d_q", width}, {"ssm_conv1d_k", width}, {"ssm_conv1d_v", width}});
}

class KimiLinear : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const Value normed = rms_norm(layer["attn_norm"], x);
    x += attends(layer) ? latent_attention(layer, normed, std::nullopt) : delta_attention(layer, normed);
    return x + mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x), {.scoring = op::Route::sigmoid});
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.alias({{"max_position_embeddings", "model_max_length"},
                  {"norm_topk_prob", "moe_renormalize"},
                  {"n_group", "num_expert_group"},
                  {"num_experts_per_tok", "num_experts_per_token"},
                  {"n_shared_experts", "num_shared_experts"},
                  {"scoring_func", "moe_router_activation_func"}});
    const Metadata::Strings kinds = config.strings("mlp_layer_types");
    folder.assume({{"first_k_dense_replace", std::ranges::count(kinds, "dense")}, {"tie_word_embeddings", false}});
    folder.require("mla_use_nope", true);
    folder.require("hidden_act", "silu");
    assume_sigmoid_router(folder);
    rename_numbered_experts(folder);
    map_delta_attention(folder);
    split_latent_expansion(folder, map_latent(folder));
    // The published settings count layers from 1.
    const Metadata::Integers numbers = config.integers("linear_attn_config.full_attn_layers");
    const Metadata::Strings types = config.strings("layer_types");
    folder.set("attention.head_count_kv", for_each_layer(folder, [&](int64_t layer) {
                 return types.empty() ? std::ranges::count(numbers, layer + 1) > 0
                                      : layer_entry(types, "layer_types", layer) == "full_attention";
               }));
  }
};

REGISTER_ARCHITECTURE(KimiLinear, {.name = "kimi-linear", .hf = {"KimiLinearForCausalLM"}});

}  // namespace
}  // namespace inferrel

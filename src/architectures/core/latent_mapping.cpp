#include "architectures/core/latent_mapping.h"

namespace inferrel {

LatentHeads map_latent(FolderView& folder) {
  const Metadata& config = folder.config();
  folder.assume({{"v_head_dim", folder.size("hidden_size") / folder.size("num_attention_heads")}});
  const LatentHeads heads{folder.size("num_attention_heads"), folder.size("qk_nope_head_dim"),
                          folder.size("qk_rope_head_dim"), folder.size("v_head_dim")};
  folder.require("rope_interleave", true);
  folder.alias({{"head_dim", "qk_rope_head_dim"}});
  folder.rename({{"self_attn.q_a_proj", "attn_q_a"},
                 {"self_attn.q_a_layernorm", "attn_q_a_norm"},
                 {"self_attn.q_b_proj", "attn_q_b"},
                 {"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
                 {"self_attn.kv_a_layernorm", "attn_kv_a_norm"},
                 {"self_attn.kv_b_proj", "attn_kv_b"}});
  map_standard(folder);
  folder.copy({{"attention.q_lora_rank", "q_lora_rank"}, {"attention.kv_lora_rank", "kv_lora_rank"}});
  folder.set("attention.key_length", heads.plain + heads.turned);
  folder.set("attention.value_length", heads.value);
  folder.set("rope.dimension_count", heads.turned);
  for (const std::string prefix : {"rope_scaling.", "rope_parameters."}) {
    if (const double share = config.number(prefix + "mscale_all_dim", 0); share != 0) {
      // The references disagree on what this one is if left out.
      config.number(prefix + "mscale");
      folder.set("rope.scaling.yarn_log_multiplier", 0.1 * share);
    }
  }
  return heads;
}

void split_latent_expansion(FolderView& folder, const LatentHeads& heads) {
  const int64_t rank = folder.size("kv_lora_rank");
  folder.derive("attn_kv_b", {{"attn_k_b", [&](const Tensor& both) { return key_expansion(both, heads); }},
                              {"attn_v_b", [&](const Tensor& both) { return value_expansion(both, heads); }}});
  folder.set("attention.head_count_kv", int64_t{1});
  folder.set("attention.key_length", rank + heads.turned);
  folder.set("attention.value_length", rank);
  folder.set("attention.key_length_mla", heads.plain + heads.turned);
  folder.set("attention.value_length_mla", heads.value);
}

}  // namespace inferrel

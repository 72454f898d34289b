#include "architectures/hunyuan-dense.h"

#include <cmath>

namespace inferrel {
namespace {

/// Its "dynamic" scaling is fixed: `alpha` slows the slowest pair by that much, through the base.
void fold_alpha_into_base(FolderView& folder, const std::string& prefix) {
  const Metadata& config = folder.config();
  const double alpha = config.number(prefix + "alpha", 0);
  if (alpha == 0 || config.string(prefix + "rope_type", config.string(prefix + "type", "")) != "dynamic") return;
  const auto width = static_cast<double>(head_width(folder));
  const double base = config.number(prefix + "rope_theta", config.number("rope_theta", 10000));
  folder.forget(prefix);
  folder.forget("rope_theta");
  folder.assume({{"rope_theta", base * std::pow(alpha, width / (width - 2))}});
}

}  // namespace

Value Hunyuan::block(const Scope& layer, Value x) const {
  x += attention(layer, rms_norm(layer["attn_norm"], x),
                 {.rope = RopePairs::halves, .qk_norm = rms_norm, .norms_after_rope = true});
  return x + mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x));
}

void Hunyuan::map_folder(FolderView& folder) const {
  folder.assume({{"tie_word_embeddings", false}, {"rms_norm_eps", 1e-5}});
  folder.require("use_cla", false);
  for (const char* prefix : {"rope_scaling.", "rope_parameters."}) fold_alpha_into_base(folder, prefix);
  folder.rename({{"self_attn.query_layernorm", "attn_q_norm"}, {"self_attn.key_layernorm", "attn_k_norm"}});
  map_standard(folder);
}

REGISTER_ARCHITECTURE(Hunyuan, {.name = "hunyuan-dense", .hf = {"HunYuanDenseV1ForCausalLM"}});

}  // namespace inferrel

// LLaDA-MoE: Qwen3's block with experts, trained to unmask.

#include "architectures/diffusion.h"

namespace inferrel {
namespace {

class LladaMoe : public Diffusion {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x),
                   {.rope = RopePairs::halves, .qk_norm = rms_norm, .causal = false});
    return x + mixture(layer, rms_norm(layer["ffn_norm"], x), {.renormalize = false});
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"mask_token_id", 156895}});  // only its authors' script states it
    folder.require("moe_router_score_function", "softmax");
    folder.require("norm_topk_prob", false);
    folder.require("routed_scaling_factor", 1);
    folder.forbid("clip_qkv");
    folder.alias(
        {{"moe_intermediate_size", "expert_intermediate_size"}, {"intermediate_size", "dense_intermediate_size"}});
    map_diffusion(folder, /*shifts_logits=*/false);
  }
};

REGISTER_ARCHITECTURE(LladaMoe, {.name = "llada-moe", .hf = {"LLaDAMoEModel", "LLaDAMoEModelLM"}});

}  // namespace
}  // namespace inferrel

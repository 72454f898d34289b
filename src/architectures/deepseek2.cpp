#include "architectures/deepseek2.h"

#include <algorithm>

#include "architectures/core/expert_mapping.h"
#include "architectures/core/latent_mapping.h"

namespace inferrel {
namespace {

void map_router(FolderView& folder) {
  const Metadata& config = folder.config();
  // Configurations that `transformers` saves leave the router's kind to the class. V3's has a bias.
  const bool is_v3 = std::ranges::any_of(
      folder.tensors(), [](const auto& entry) { return entry.first.ends_with(".e_score_correction_bias"); });
  folder.assume({{"scoring_func", is_v3 ? "sigmoid" : "softmax"}, {"norm_topk_prob", is_v3}});
  folder.require("scoring_func", is_v3 ? "sigmoid" : "softmax");
  const std::string method = config.string("topk_method", is_v3 ? "noaux_tc" : "greedy");
  if (is_v3) {
    folder.require("topk_method", "noaux_tc");
    // Their defaults differ by class.
    for (const char* key : {"routed_scaling_factor", "n_group", "topk_group"}) config.number(key);
    return;
  }
  if (method != "group_limited_greedy") {
    folder.require("topk_method", "greedy");
    folder.require("n_group", int64_t{1});
  }
  // V2's own code would then renormalise in place of scaling, and that of `transformers` would ignore it.
  folder.require("norm_topk_prob", false);
}

}  // namespace

Value DeepSeek2::with_feed_forward(const Scope& layer, Value x) {
  // Some files leave the gating function out.
  const auto scoring = layer["exp_probs_b"].has("bias") ? op::Route::sigmoid : op::Route::softmax;
  return x + mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x), {.scoring = scoring, .renormalize = false});
}

Value DeepSeek2::block(const Scope& layer, Value x) const {
  return with_feed_forward(layer, x + latent_attention(layer, rms_norm(layer["attn_norm"], x), RopePairs::neighbours));
}

void DeepSeek2::map_folder(FolderView& folder) const {
  const Metadata& config = folder.config();
  const int64_t layers = folder.size("num_hidden_layers");
  drop_draft_layers(folder);
  folder.drop({"vision_tower", "multi_modal_projector", "mm_projector", "^siglip2", "^merger"});
  if (config.contains("n_routed_experts")) map_router(folder);
  // llama.cpp wants these even of a model without experts.
  const Metadata::Strings kinds = config.strings("mlp_layer_types");
  const int64_t dense = config.contains("n_routed_experts") ? std::ranges::count(kinds, "dense") : layers;
  folder.assume({{"first_k_dense_replace", dense},
                 {"n_shared_experts", 0},
                 {"moe_intermediate_size", folder.size("intermediate_size")}});
  split_latent_expansion(folder, map_latent(folder));
}

REGISTER_ARCHITECTURE(DeepSeek2, {.name = "deepseek2",
                                  .hf = {"DeepseekV2ForCausalLM", "DeepseekV3ForCausalLM", "Glm4MoeLiteForCausalLM",
                                         "KimiVLForConditionalGeneration", "KimiK25ForConditionalGeneration",
                                         "YoutuForCausalLM", "YoutuVLForConditionalGeneration"}});

}  // namespace inferrel

// DeepSeek V2 and V3, and models of their shape: latent attention, and many small experts beside a shared one.

#include <algorithm>

#include "architectures/core/decoder.h"
#include "architectures/core/latent_mapping.h"
#include "base/error.h"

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

class DeepSeek2 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += latent_attention(layer, rms_norm(layer["attn_norm"], x), RopePairs::neighbours);
    // Some files leave the gating function out.
    const auto scoring = layer["exp_probs_b"].has("bias") ? op::Route::sigmoid : op::Route::softmax;
    return x + mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x), {.scoring = scoring, .renormalize = false});
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    const int64_t layers = folder.size("num_hidden_layers");
    const int64_t drafts = std::clamp<int64_t>(config.integer("num_nextn_predict_layers", 0), 0, kMostLayers);
    for (int64_t draft = 0; draft < drafts; ++draft) folder.drop({str("layers.{}", layers + draft)});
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
};

REGISTER_ARCHITECTURE(DeepSeek2, {.name = "deepseek2",
                                  .hf = {"DeepseekV2ForCausalLM", "DeepseekV3ForCausalLM", "Glm4MoeLiteForCausalLM",
                                         "KimiVLForConditionalGeneration", "KimiK25ForConditionalGeneration",
                                         "YoutuForCausalLM", "YoutuVLForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

// Phi-3.5-MoE: layer norms, and a router that weighs each pick against its close rivals alone.

#include "architectures/core/decoder.h"
#include "architectures/core/expert_mapping.h"

namespace inferrel {
namespace {

/// Its epsilon is stored as that of an RMS norm.
Value norm(const Scope& scope, Value x) {
  const auto epsilon = static_cast<float>(scope.number("attention.layer_norm_rms_epsilon"));
  return normalize(x,
                   {NormKind::layer, x.width(), epsilon, scope.floats({x.width()}), scope.floats({x.width()}, "bias")});
}

class PhiMoe : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    const Value normed = norm(layer["ffn_norm"], x);
    op::Route rules = routing_rules(layer, {.scoring = op::Route::sparse_mixer, .renormalize = false});
    rules.margin = static_cast<float>(2 * layer.number("router_jitter", 0.01));
    const Value routing = route(router_logits(layer, normed), rules);
    return x + mix(expert_mlp(layer, normed, routing), routing);
  }

  Value final_norm(const Scope& model, Value x) const override { return norm(model["output_norm"], x); }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"rope_theta", 1e6}});
    folder.require("num_experts_per_tok", int64_t{2});
    rename_numbered_experts(folder);
    folder.rename({{"mlp.router", "mlp.gate"}});
    map_standard(folder);
    folder.expect_biases({"^output"}, folder.config().flag("lm_head_bias", false));
    folder.copy({{"inferrel.router_jitter", "router_jitter_noise"}});
    for (const std::string prefix : {"rope_scaling.", "rope_parameters."}) {
      if (!folder.config().contains(prefix + "short_mscale")) continue;
      const double magnitude = folder.config().number(prefix + "short_mscale");
      folder.require(prefix + "long_mscale", magnitude);
      folder.set("rope.scaling.attn_factor", magnitude);
    }
  }
};

REGISTER_ARCHITECTURE(PhiMoe, {.name = "phimoe", .hf = {"PhiMoEForCausalLM", "PhimoeForCausalLM"}});

}  // namespace
}  // namespace inferrel

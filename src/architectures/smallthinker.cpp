// SmallThinker, which picks a layer's experts before its attention, so that they can be fetched meanwhile.

#include <algorithm>

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class SmallThinker : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const Value routing = route(router_logits(layer, x), routing_rules(layer));
    AttentionOptions options{.window_period = 4, .full_layer_first = true};
    // In a model with windows, the other layers have no RoPE.
    const bool usual = layer.integer("attention.sliding_window", 0) == 0 || attention_core(layer, options).window != 0;
    if (layer.integer("rope_layers", usual) != 0) options.rope = RopePairs::halves;
    x += attention(layer, rms_norm(layer["attn_norm"], x), options);
    return x + mix(expert_mlp(layer, rms_norm(layer["ffn_norm"], x), routing, {Activation::relu}), routing);
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.assume({{"rope_theta", 1e6}, {"sliding_window_size", 4096}});
    folder.require("moe_enable_early_router", true);
    folder.alias({{"num_experts", "moe_num_primary_experts"},
                  {"num_experts_per_tok", "moe_num_active_primary_experts"},
                  {"intermediate_size", "moe_ffn_hidden_size"},
                  {"moe_intermediate_size", "moe_ffn_hidden_size"}});
    folder.assume({{"scoring_func", config.flag("moe_primary_router_apply_softmax", false) ? "softmax" : "sigmoid"}});
    // The model's code has no such settings.
    for (const char* key : {"norm_topk_prob", "hidden_act"}) folder.forget(key);
    folder.rename({{"gate", "gate_proj"}, {"up", "up_proj"}, {"down", "down_proj"}}, "experts");
    folder.rename({{"block_sparse_moe", "mlp"}, {"primary_router", "gate"}});
    map_standard(folder);
    folder.copy({{"inferrel.rope_layers", "rope_layout"}});
    if (const Metadata::Integers slides = config.integers("sliding_window_layout"); std::ranges::count(slides, 1) > 0) {
      folder.copy({{"attention.sliding_window", "sliding_window_size"}});
      folder.set("inferrel.attention.sliding_window_pattern", slides);
    }
  }
};

REGISTER_ARCHITECTURE(SmallThinker, {.name = "smallthinker", .hf = {"SmallThinkerForCausalLM"}});

}  // namespace
}  // namespace inferrel

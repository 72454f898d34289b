// Llama 4's text model: RoPE within chunks on three layers of four, and experts that weight their input.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

Value chunked_attention(const Scope& layer, Value x) {
  // GGUF has no keys for this. A window of 0 marks a model with RoPE everywhere and no chunks, and the model with 128
  // experts is the one that does not normalise queries and keys.
  const bool is_plain = layer.integer("attention.sliding_window", 1) == 0;
  const bool turns = layer.in_pattern("rope.layers", "rope.period", is_plain ? 0 : 4);
  const bool normalises = layer.flag("attention.qk_norm", layer.integer("expert_count", 0) != 128);

  op::Attention core = attention_core(layer);
  core.window = 0;
  if (layer.integer("attention.chunked_layers", turns && !is_plain) != 0)
    core.chunk = layer.size("attention.chunk_length", 8192);
  Projections projections = project(layer, x, core);
  if (turns) {
    projections = positioned(layer, projections, core, {.rope = RopePairs::neighbours});
    for (Value* heads : {&projections.queries, &projections.keys}) {
      if (normalises) *heads = bare_rms_norm(layer, *heads, core.key_width);
    }
  } else {
    projections.queries = sharpened_by_position(layer, projections.queries, {0.1, 8192, 1});
  }
  return linear(layer["attn_output"], attend(layer, core, projections), x.width());
}

Value input_weighted_experts(const Scope& layer, Value x) {
  const op::Route rules = routing_rules(layer, {.scoring = op::Route::sigmoid, .renormalize = false});
  const Value routing = route(router_logits(layer, x), rules);
  const Value chosen = slice(routing, 0, rules.count);
  const Value unweighted = concat({chosen, chosen * 0.0 + 1.0});
  return mix(expert_mlp(layer, spread(x, routing), routing), unweighted) + shared_expert(layer, x);
}

class Llama4 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += chunked_attention(layer, rms_norm(layer["attn_norm"], x));
    const Value normed = rms_norm(layer["ffn_norm"], x);
    return x + (layer["ffn_gate_inp"].has() ? input_weighted_experts(layer, normed)
                                            : gated_mlp(layer, normed, Activation::silu));
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.assume({{"tie_word_embeddings", false},
                   {"rope_theta", 500000.0},
                   {"head_dim", 128},
                   {"use_qk_norm", true},
                   {"interleave_moe_layer_step", 1}});
    folder.drop({"vision_model", "multi_modal_projector"});
    folder.rename({{"feed_forward", "mlp"}, {"mlp.router", "mlp.gate"}});
    folder.transform({"experts.gate_up_proj", "experts.down_proj"}, transpose);
    map_standard(folder);
    folder.copy({{"feed_forward_length", "intermediate_size_mlp"},
                 {"expert_feed_forward_length", "intermediate_size"},
                 {"interleave_moe_layer_step", "interleave_moe_layer_step"},
                 {"inferrel.rope.period", "no_rope_layer_interval"},
                 {"inferrel.attention.qk_norm", "use_qk_norm"},
                 {"inferrel.attention.chunk_length", "attention_chunk_size"},
                 {"attention.temperature_length", "floor_scale"}});
    folder.set("attention.temperature_scale",
               config.flag("attn_temperature_tuning", true) ? config.number("attn_scale", 0.1) : 0.0);
    // Despite its name, this marks the layers that have RoPE.
    if (!config.integers("no_rope_layers").empty()) folder.copy({{"inferrel.rope.layers", "no_rope_layers"}});
    if (config.contains("layer_types"))
      folder.set("inferrel.attention.chunked_layers", layers_of_type(config, "chunked_attention"));
  }
};

REGISTER_ARCHITECTURE(Llama4, {.name = "llama4", .hf = {"Llama4ForCausalLM", "Llama4ForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

// Gemma 4's text model. Full layers have wider heads than sliding ones. By size, it also has an embedding for each
// layer, late layers that read the keys and values of earlier ones, or experts beside the MLP.

#include <algorithm>
#include <cmath>

#include "architectures/gemma_family.h"
#include "base/error.h"
#include "layers/layer_embeddings.h"

namespace inferrel {
namespace {

op::Attention layer_core(const Scope& layer) {
  op::Attention core = attention_core(layer, {.scale = 1, .window_period = 6});
  if (core.window != 0) core.key_width = core.value_width = layer.size("attention.key_length_swa");
  return core;
}

op::RopeAngles layer_angles(const Scope& layer, const op::Attention& core) {
  if (core.window == 0) return rope_angles(layer, core.key_width);
  const int64_t turned = rope_width(layer, core.key_width, "rope.dimension_count_swa");
  return {rope_frequencies(layer.positive("rope.freq_base_swa", 10000), turned), 1};
}

Value self_attention(const Scope& layer, Value x) {
  const op::Attention core = layer_core(layer);
  const auto normed_and_turned = [&](std::string_view norm, Value heads) {
    return rotate(rms_norm(layer[norm], heads, core.key_width), layer_angles(layer, core),
                  {core.key_width, RopePairs::halves});
  };
  Projections projections{};
  projections.queries = normed_and_turned("attn_q_norm", linear(layer["attn_q"], x, core.heads * core.key_width));
  const Scope owner = key_owner(layer, {.window_period = 6});
  if (owner.layer() == layer.layer()) {
    const Value keys = linear(layer["attn_k"], x, core.kv_heads * core.key_width);
    const bool keys_as_values = core.window == 0 && !layer["attn_v"].has();
    projections.keys = normed_and_turned("attn_k_norm", keys);
    projections.values =
        bare_rms_norm(layer, keys_as_values ? keys : linear(layer["attn_v"], x, keys.width()), core.key_width);
  } else {
    for (const char* unused : {"attn_k", "attn_v", "attn_k_norm"}) layer[unused].skip();
  }
  return linear(layer["attn_output"], attend(owner, core, projections), x.width());
}

/// The router has a norm of its own, and each expert a factor.
Value scaled_experts(const Scope& layer, Value x) {
  const Value router_input = bare_rms_norm(layer, x) * layer["ffn_gate_inp"].floats({x.width()}, "scale");
  const Value routing = route(router_logits(layer, router_input * (1 / std::sqrt(x.width()))), routing_rules(layer));
  const Value outputs = expert_mlp(layer, rms_norm(layer["pre_ffw_norm_2"], x), routing, {Activation::gelu_tanh});
  // To look a factor up is to multiply 1 by the expert's matrix of one value.
  const int64_t count = layer.size("expert_count");
  const Scope down = layer["ffn_down_exps"];
  const Matrix factors{down["scale"].name(), reshape(down.tensor({count}, "scale"), {count, 1, 1})};
  return mix(outputs * expert_product(slice(routing, 0, 1) * 0.0 + 1.0, {factors}, routing), routing);
}

/// `transformers` saves what differs in full layers for each of them. The tensors' shapes show that they agree.
void gather_layer_settings(FolderView& folder) {
  const Metadata config = folder.config();
  for (const auto& [key, value] : config.entries()) {
    if (!key.starts_with("per_layer_config.")) continue;
    if (key.ends_with(".head_dim")) {
      folder.assume({{"global_head_dim", value}});
    } else if (key.ends_with(".num_key_value_heads")) {
      folder.assume({{"num_global_key_value_heads", value}});
    } else {
      folder.forbid(key);
    }
  }
}

void map_layer_lists(FolderView& folder) {
  const Metadata& config = folder.config();
  const int64_t heads = folder.size("num_key_value_heads");
  const int64_t full_heads =
      config.flag("attention_k_eq_v", false) ? config.integer("num_global_key_value_heads", heads) : heads;
  const int64_t width = folder.size("intermediate_size");
  const Metadata::Strings types = config.strings("layer_types");
  const int64_t doubled = config.flag("use_double_wide_mlp", false) ? config.integer("num_kv_shared_layers") : 0;
  if (types.empty() || types.back() != "full_attention")
    fail("the setting layer_types must be a list that ends with \"full_attention\"; correct it");
  Metadata::Integers kv_heads;
  Metadata::Integers widths;
  for (const std::string& type : types) {
    kv_heads.push_back(type == "full_attention" ? full_heads : heads);
    widths.push_back(std::ssize(types) - std::ssize(widths) <= doubled ? 2 * width : width);
  }
  folder.set("attention.head_count_kv", kv_heads);
  folder.set("feed_forward_length", widths);
}

/// Full layers turn only their first pairs, at the rates of a whole head. GGUF stops the rest with a huge divisor.
void map_both_ropes(FolderView& folder) {
  folder.require("rope_parameters.sliding_attention.rope_type", "default");
  folder.require("rope_parameters.full_attention.rope_type", "proportional");
  folder.require("rope_parameters.full_attention.factor", 1.0);
  const Metadata& config = folder.config();
  folder.set("rope.freq_base", config.number("rope_parameters.full_attention.rope_theta"));
  folder.set("rope.freq_base_swa", config.number("rope_parameters.sliding_attention.rope_theta"));
  const double share = folder.share("rope_parameters.full_attention.partial_rotary_factor");
  const int64_t pairs = folder.size("global_head_dim", kLargestHeadSize) / 2;
  Floats divisors(static_cast<size_t>(share * static_cast<double>(pairs)), 1);
  divisors.resize(pairs, 1e30F);
  folder.tensors()["rope_freqs.weight"] = make_tensor({pairs}, std::move(divisors));
}

class Gemma4 : public GemmaFamily {
  Value run_blocks(const Scope& model, Value tokens) const override {
    Value x = embedding(model, tokens);
    const bool has_embeddings = model.integer("embedding_length_per_layer_input", 0) != 0;
    const Value embeddings = has_embeddings ? layer_embeddings(model, tokens, x) : Value{};
    for (const Scope& layer : own_layers(model)) {
      x = block(layer, x);
      if (has_embeddings) x += embedding_branch(layer, x, embeddings);
      if (const Scope scale = layer["layer_output_scale"]; scale.has()) x = x * scale.floats({1})[0];
    }
    return x;
  }

  Value block(const Scope& layer, Value x) const override {
    x += rms_norm(layer["post_attention_norm"], self_attention(layer, rms_norm(layer["attn_norm"], x)));
    Value fed = gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::gelu_tanh);
    if (layer["ffn_gate_inp"].has())
      fed = rms_norm(layer["post_ffw_norm_1"], fed) + rms_norm(layer["post_ffw_norm_2"], scaled_experts(layer, x));
    return x + rms_norm(layer["post_ffw_norm"], fed);
  }

  void map_folder(FolderView& folder) const override {
    gather_layer_settings(folder);
    folder.assume(
        {{"global_head_dim", 512}, {"head_dim", 256}, {"num_kv_shared_layers", 0}, {"hidden_size_per_layer_input", 0}});
    folder.require("use_bidirectional_attention", "vision");
    folder.alias({{"num_experts_per_tok", "top_k_experts"}, {"moe_intermediate_size", "expert_intermediate_size"}});
    map_layer_embeddings(folder);
    folder.rename({{"layer_scalar", "layer_output_scale.weight"},
                   {"router.proj", "ffn_gate_inp"},
                   {"router.scale", "ffn_gate_inp.scale"},
                   {"router.per_expert_scale", "ffn_down_exps.scale"},
                   {"experts.gate_up_proj", "ffn_gate_up_exps.weight"},
                   {"experts.down_proj", "ffn_down_exps.weight"},
                   {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
                   {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
                   {"post_feedforward_layernorm_2", "post_ffw_norm_2"}});
    map_sandwich(folder);
    map_layer_lists(folder);
    map_both_ropes(folder);
    folder.copy({{"attention.key_length", "global_head_dim"},
                 {"attention.value_length", "global_head_dim"},
                 {"rope.dimension_count", "global_head_dim"},
                 {"attention.key_length_swa", "head_dim"},
                 {"attention.value_length_swa", "head_dim"},
                 {"rope.dimension_count_swa", "head_dim"},
                 {"tokenizer.ggml.suppress_tokens", "generation_config.suppress_tokens"}});
  }
};

REGISTER_ARCHITECTURE(Gemma4, {.name = "gemma4",
                               .hf = {"Gemma4ForCausalLM", "Gemma4ForConditionalGeneration", "Gemma4UnifiedForCausalLM",
                                      "Gemma4UnifiedForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

// gpt-oss: attention with sinks and a window on every other layer, and experts with biases and a clamped gate.

#include <limits>

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

Value sink_attention(const Scope& layer, Value x) {
  op::Attention core = attention_core(layer, {.window_period = 2});
  core.sinks = layer["attn_sinks"].floats({core.heads});
  // GGUF files do not say that the ends of YaRN's ramp fall between pairs.
  const op::RopeAngles angles = rope_angles(layer, core.key_width, YarnRamp::exact);
  Projections projections = project(layer, x, core);
  for (Value* heads : {&projections.queries, &projections.keys}) {
    *heads = rotate(*heads, angles, {core.key_width, RopePairs::halves});
  }
  return linear(layer["attn_output"], attend(layer, core, projections), x.width());
}

Value clamped_experts(const Scope& layer, Value x) {
  constexpr float kLimit = 7;
  constexpr double kSlope = 1.702;
  const Value routing = route(router_logits(layer, x), routing_rules(layer));
  const auto project = [&](std::string_view name, float lowest) {
    return clamp(expert_linear(layer[name], x, expert_width(layer), routing), lowest, kLimit);
  };
  const Value gate = project("ffn_gate_exps", std::numeric_limits<float>::lowest());
  const Value hidden = gate * activate(gate * kSlope, Activation::sigmoid) * (project("ffn_up_exps", -kLimit) + 1.0);
  return mix(expert_linear(layer["ffn_down_exps"], hidden, x.width(), routing), routing);
}

/// Unless they are quantized, a folder's stacks have a row for each input.
Tensor by_output(const Tensor& stack) {
  return is_float(stack.type) && stack.shape.size() == 3 ? transpose(stack) : stack;
}

/// Gates and up projections alternate.
FolderView::View every_other_output(int64_t first) {
  const auto source = [=](int64_t output) { return 2 * output + first; };
  return [=](const Tensor& both) {
    if (is_float(both.type) || both.shape.size() != 3) return by_output(map_columns(both, both.width() / 2, source));
    expect_shape(both, {both.shape[0], both.shape[1] / 2 * 2, both.width()});
    return map_rows(both, {both.shape[0], both.shape[1] / 2, both.width()}, source);
  };
}

class GptOss : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += sink_attention(layer, rms_norm(layer["attn_norm"], x));
    return x + clamped_experts(layer.with_biases(), rms_norm(layer["post_attention_norm"], x));
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"rope_theta", 150000.0}, {"sliding_window", 128}});
    folder.assume({{"rope_scaling.truncate", true}, {"rope_parameters.truncate", true}});
    folder.require("swiglu_limit", 7.0);
    folder.alias({{"moe_intermediate_size", "intermediate_size"}});
    folder.rename({{"post_attention_layernorm", "post_attention_norm"},
                   {"self_attn.sinks", "attn_sinks.weight"},
                   {"mlp.router", "ffn_gate_inp"},
                   {"mlp.experts.down_proj_bias", "ffn_down_exps.bias"}});
    folder.transform({"experts.down_proj"}, by_output);
    folder.derive("mlp.experts.gate_up_proj",
                  {{"ffn_gate_exps.weight", every_other_output(0)}, {"ffn_up_exps.weight", every_other_output(1)}});
    folder.derive("mlp.experts.gate_up_proj_bias",
                  {{"ffn_gate_exps.bias", every_other_output(0)}, {"ffn_up_exps.bias", every_other_output(1)}});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(GptOss, {.name = "gpt-oss", .hf = {"GptOssForCausalLM"}});

}  // namespace
}  // namespace inferrel

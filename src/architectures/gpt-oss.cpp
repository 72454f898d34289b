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

/// Gates and up projections alternate along the last axis.
FolderView::View every_other_column(int64_t first) {
  return [=](const Tensor& both) {
    const Tensor half = map_columns(both, both.width() / 2, [=](int64_t column) { return 2 * column + first; });
    return half.shape.size() == 3 ? transpose(half) : half;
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
    folder.transform({"experts.down_proj"}, transpose);
    folder.derive("mlp.experts.gate_up_proj",
                  {{"ffn_gate_exps.weight", every_other_column(0)}, {"ffn_up_exps.weight", every_other_column(1)}});
    folder.derive("mlp.experts.gate_up_proj_bias",
                  {{"ffn_gate_exps.bias", every_other_column(0)}, {"ffn_up_exps.bias", every_other_column(1)}});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(GptOss, {.name = "gpt-oss", .hf = {"GptOssForCausalLM"}});

}  // namespace
}  // namespace inferrel

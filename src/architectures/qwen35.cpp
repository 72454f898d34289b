// Qwen3.5's text model: three layers of gated delta rule to each of gated attention.

#include <cmath>

#include "architectures/core/decoder.h"
#include "layers/state_space.h"

namespace inferrel {
namespace {

Value gated_delta_net(const Scope& layer, Value x) {
  const int64_t key_heads = layer.size("ssm.group_count");
  const int64_t heads = layer.size("ssm.time_step_rank");
  const int64_t head_width = layer.size("ssm.state_size");
  const int64_t key_width = key_heads * head_width;
  const int64_t value_width = layer.size("ssm.inner_size");

  const Value qkv = scan_convolution(layer, linear(layer["attn_qkv"], x, 2 * key_width + value_width));
  const auto unit = [&](int64_t first) {
    return normalize(slice(qkv, first, key_width), {NormKind::l2, head_width, 1e-6F});
  };

  const Value step = linear(layer["ssm_alpha"], x, heads) + layer["ssm_dt"].floats({heads}, "bias");
  const Value log_decay = activate(step, Activation::softplus) * layer["ssm_a"].floats({heads}, "");
  const Value beta = activate(linear(layer["ssm_beta"], x, heads), Activation::sigmoid);
  const Value mixed = recurrence(layer["delta"].name(), {key_heads, heads},
                                 {unit(0) * (1 / std::sqrt(head_width)), unit(key_width),
                                  slice(qkv, 2 * key_width, value_width), activate(log_decay, Activation::exp), beta});

  const Value gate = activate(linear(layer["attn_gate"], x, value_width), Activation::silu);
  return linear(layer["ssm_out"], rms_norm(layer["ssm_norm"], mixed, value_width / heads) * gate, x.width());
}

/// Each head's queries are followed by a gate for its output.
Value gated_attention(const Scope& layer, Value x) {
  const op::Attention core = attention_core(layer);
  op::Attention with_gates = core;
  with_gates.heads *= 2;
  Projections projections = project(layer, x, with_gates);
  const Value gate = slice_heads(projections.queries, core.heads, core.key_width, core.key_width);
  projections.queries = slice_heads(projections.queries, core.heads, 0, core.key_width);
  // RoPE has three position axes here, but text stands at the same place on all of them.
  projections = positioned(layer, projections, core, {.rope = RopePairs::halves, .qk_norm = rms_norm});
  return linear(layer["attn_output"], attend(layer, core, projections) * activate(gate, Activation::sigmoid),
                x.width());
}

/// A folder lists the value heads of each key head together, whereas GGUF cycles through the key heads.
void cycle_value_heads(FolderView& folder, int64_t key_heads, int64_t heads, int64_t head_width) {
  // For an axis of `extent` that ends with `width` places for each value head.
  const auto source = [=](int64_t extent, int64_t width) {
    return [=, first = std::max<int64_t>(0, extent - heads * width)](int64_t place) {
      const int64_t head = (place - first) / width;
      const int64_t moved = place + (head % key_heads * (heads / key_heads) + head / key_heads - head) * width;
      return place < first || moved >= extent ? place : moved;
    };
  };
  const auto rows = [&](int64_t width) {
    return [=](const Tensor& tensor) { return map_rows(tensor, tensor.shape, source(tensor.rows(), width)); };
  };
  const auto columns = [&](int64_t width) {
    return [=](const Tensor& tensor) { return map_columns(tensor, tensor.width(), source(tensor.width(), width)); };
  };
  folder.transform({"attn_qkv", "attn_gate", "ssm_conv1d"}, rows(head_width));
  folder.transform({"ssm_alpha", "ssm_beta"}, rows(1));
  folder.transform({"ssm_a", "ssm_dt"}, columns(1));
  folder.transform({"ssm_out"}, columns(head_width));
}

class Qwen35 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const Value normed = rms_norm(layer["attn_norm"], x);
    x += layer.in_pattern("attention.recurrent_layers", "full_attention_interval", 4) ? gated_delta_net(layer, normed)
                                                                                      : gated_attention(layer, normed);
    return x + gated_mlp(layer, rms_norm(layer["post_attention_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"partial_rotary_factor", 0.25}});
    folder.require("hidden_act", "silu");
    folder.drop({"visual", "mtp"});
    folder.rename({{"post_attention_layernorm", "post_attention_norm"},
                   {"linear_attn.in_proj_qkv", "attn_qkv"},
                   {"linear_attn.in_proj_z", "attn_gate"},
                   {"linear_attn.in_proj_a", "ssm_alpha"},
                   {"linear_attn.in_proj_b", "ssm_beta"},
                   {"linear_attn.conv1d", "ssm_conv1d"},
                   {"linear_attn.dt_bias", "ssm_dt.bias"},
                   {"linear_attn.A_log", "ssm_a"},
                   {"linear_attn.norm", "ssm_norm"},
                   {"linear_attn.out_proj", "ssm_out"}});
    map_standard(folder);
    const int64_t key_heads = folder.size("linear_num_key_heads");
    const int64_t heads = folder.size("linear_num_value_heads");
    const int64_t head_width = folder.size("linear_value_head_dim");
    Metadata::Integers sections = folder.config().integers("rope_parameters.mrope_section");
    if (sections.empty()) sections = {11, 11, 10};
    sections.resize(4);
    folder.set("rope.dimension_sections", sections);
    folder.set("ssm.inner_size", heads * head_width);
    folder.copy({{"ssm.group_count", "linear_num_key_heads"},
                 {"ssm.time_step_rank", "linear_num_value_heads"},
                 {"ssm.state_size", "linear_key_head_dim"},
                 {"ssm.conv_kernel", "linear_conv_kernel_dim"},
                 {"full_attention_interval", "full_attention_interval"}});
    folder.transform({"attn_norm", "attn_q_norm", "attn_k_norm", "post_attention_norm", "output_norm"}, plus_one);
    folder.transform({"ssm_a"}, rates_from_logs);
    cycle_value_heads(folder, key_heads, heads, head_width);
  }
};

REGISTER_ARCHITECTURE(Qwen35, {.name = "qwen35", .hf = {"Qwen3_5ForCausalLM", "Qwen3_5ForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

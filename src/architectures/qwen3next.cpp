#include "architectures/qwen3next.h"

#include <array>

#include "layers/delta_rule.h"
#include "layers/state_space.h"

namespace inferrel {
namespace {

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

}  // namespace

Qwen3Next::DeltaProjections Qwen3Next::project_delta(const Scope& layer, Value x) const {
  const int64_t key_heads = layer.size("ssm.group_count");
  const int64_t heads = layer.size("ssm.time_step_rank");
  const int64_t key = layer.size("ssm.state_size");
  const int64_t width = layer.size("ssm.inner_size");
  const Value rates = linear(layer["ssm_ba"], x, 2 * heads);
  const Value beta = slice_heads(rates, key_heads, 0, heads / key_heads);
  const Value step = slice_heads(rates, key_heads, heads / key_heads, heads / key_heads);
  if (!layer["ssm_in"].has()) {
    return {linear(layer["attn_qkv"], x, 2 * key_heads * key + width), linear(layer["attn_gate"], x, width), step, beta,
            false};
  }
  // The first GGUF files keep the folder's order.
  const Value all = linear(layer["ssm_in"], x, 2 * (key_heads * key + width));
  const int64_t values = width / key_heads;
  const auto part = [&](int64_t first, int64_t count) { return slice_heads(all, key_heads, first, count); };
  return {concat({part(0, key), part(key, key), part(2 * key, values)}), part(2 * key + values, values), step, beta,
          false};
}

Value Qwen3Next::delta_net(const Scope& layer, Value x) const {
  const int64_t key_heads = layer.size("ssm.group_count");
  const int64_t heads = layer.size("ssm.time_step_rank");
  const int64_t key = layer.size("ssm.state_size");
  const DeltaProjections projections = project_delta(layer, x);
  const Value qkv = scan_convolution(layer, projections.qkv);
  const int64_t copies = projections.cycles ? 1 : heads / key_heads;
  const auto part = [&](int64_t index) {
    return repeat(slice(qkv, index * key_heads * key, key_heads * key), key, copies);
  };
  const Value mixed = gated_delta_rule(
      layer, {copies * key_heads, part(0), part(1), slice(qkv, 2 * key_heads * key, layer.size("ssm.inner_size")),
              projections.step, projections.beta, layer["ssm_a"].floats({heads}, "")});
  return linear(layer["ssm_out"], mixed * activate(projections.gate, Activation::silu), x.width());
}

Value Qwen3Next::block(const Scope& layer, Value x) const {
  const Value normed = rms_norm(layer["attn_norm"], x);
  const bool recurs = layer.in_pattern("attention.recurrent_layers", "full_attention_interval", 4);
  x += recurs ? delta_net(layer, normed) : gated_attention(layer, normed);
  return x + mixture_or_mlp(layer, rms_norm(layer["post_attention_norm"], x));
}

/// A folder lists the query, the key, the values and the gates of one key head after another.
void Qwen3Next::map_delta(FolderView& folder) const {
  const int64_t key_heads = folder.size("linear_num_key_heads");
  const int64_t key = folder.size("linear_key_head_dim");
  const int64_t values =
      checked_size("the width of a key head's values",
                   folder.size("linear_num_value_heads") / key_heads * folder.size("linear_value_head_dim"));
  const std::array starts{int64_t{0}, key, 2 * key, 2 * key + values, 2 * (key + values)};
  const auto parts = [=](size_t first, size_t end) {
    return [=](const Tensor& all) {
      expect_shape(all, {key_heads * starts.back(), all.width()});
      return map_rows(all, {key_heads * (starts[end] - starts[first]), all.width()}, [=](int64_t row) {
        size_t part = first;
        for (row += key_heads * starts[first]; row >= key_heads * starts[part + 1];) ++part;
        row -= key_heads * starts[part];
        const int64_t count = starts[part + 1] - starts[part];
        return row / count * starts.back() + starts[part] + row % count;
      });
    };
  };
  folder.derive("linear_attn.in_proj_qkvz", {{"attn_qkv", parts(0, 3)}, {"attn_gate", parts(3, 4)}});
  folder.rename({{"linear_attn.in_proj_ba", "ssm_ba"}});
}

void Qwen3Next::map_folder(FolderView& folder) const {
  folder.assume({{"tie_word_embeddings", false}, {"partial_rotary_factor", 0.25}});
  folder.require("hidden_act", "silu");
  folder.drop({"visual", "mtp"});
  folder.rename({{"post_attention_layernorm", "post_attention_norm"},
                 {"linear_attn.conv1d", "ssm_conv1d"},
                 {"linear_attn.dt_bias", "ssm_dt.bias"},
                 {"linear_attn.A_log", "ssm_a"},
                 {"linear_attn.norm", "ssm_norm"},
                 {"linear_attn.out_proj", "ssm_out"}});
  map_standard(folder);
  folder.set("ssm.inner_size", folder.size("linear_num_value_heads") * folder.size("linear_value_head_dim"));
  folder.copy({{"ssm.group_count", "linear_num_key_heads"},
               {"ssm.time_step_rank", "linear_num_value_heads"},
               {"ssm.state_size", "linear_key_head_dim"},
               {"ssm.conv_kernel", "linear_conv_kernel_dim"},
               {"full_attention_interval", "full_attention_interval"}});
  folder.transform({"attn_norm", "attn_q_norm", "attn_k_norm", "post_attention_norm", "output_norm"}, plus_one);
  folder.transform({"ssm_a"}, rates_from_logs);
  map_delta(folder);
}

REGISTER_ARCHITECTURE(Qwen3Next, {.name = "qwen3next", .hf = {"Qwen3NextForCausalLM"}});

}  // namespace inferrel

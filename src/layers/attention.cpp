#include "layers/attention.h"

#include <cmath>

#include "layers/linear.h"
#include "layers/norms.h"
#include "layers/rope.h"

namespace inferrel {
namespace {

struct Projections {
  Value queries, keys, values;
};

Projections project(const Scope& layer, Value x, int64_t queries, int64_t keys, int64_t values) {
  if (!layer["attn_qkv"].has()) {
    return {linear(layer["attn_q"], x, queries), linear(layer["attn_k"], x, keys), linear(layer["attn_v"], x, values)};
  }
  const Value all = linear(layer["attn_qkv"], x, queries + keys + values);
  return {slice(all, 0, queries), slice(all, queries, keys), slice(all, queries + keys, values)};
}

/// The first or the second half of every head.
Value half_of_heads(Value x, int64_t heads, int64_t half) {
  const int64_t width = x.width() / heads / 2;
  std::vector<Value> parts(heads);
  for (int64_t head = 0; head < heads; ++head) parts[head] = slice(x, (2 * head + half) * width, width);
  return concat(parts);
}

int64_t sliding_window(const Scope& layer, int64_t period) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const bool slides = layer.integer("attention.sliding_window", 0) != 0 && layer.in_pattern(kPattern, kPattern, period);
  return slides ? layer.size("attention.sliding_window") : 0;
}

}  // namespace

op::Attention attention_heads(const Scope& layer) {
  const int64_t heads = layer.size("attention.head_count");
  const int64_t key_width = layer.size("attention.key_length", layer.size("embedding_length") / heads);
  return {heads, layer.size("attention.head_count_kv", heads), key_width,
          layer.size("attention.value_length", key_width), static_cast<float>(1 / std::sqrt(key_width))};
}

Value attention(const Scope& layer, Value x, const AttentionOptions& options) {
  op::Attention core = attention_heads(layer);
  core.scale = static_cast<float>(layer.number("attention.scale", options.scale.value_or(core.scale)));
  core.causal = options.causal;
  core.window = sliding_window(layer, options.window_period);
  core.distance_bias = options.distance_bias;
  if (core.causal) {
    core.state = x.builder->state(
        {layer["attn"].name(), StateSpec::history, core.kv_heads, core.key_width, core.value_width, core.window});
  }

  auto [queries, keys, values] = project(layer, x, core.heads * core.key_width * (options.output_gate ? 2 : 1),
                                         core.kv_heads * core.key_width, core.kv_heads * core.value_width);
  const Value gate = options.output_gate ? half_of_heads(queries, core.heads, 1) : Value{};
  if (options.output_gate) queries = half_of_heads(queries, core.heads, 0);
  if (options.qk_norm) {
    queries = rms_norm(layer["attn_q_norm"], queries, core.key_width);
    keys = rms_norm(layer["attn_k_norm"], keys, core.key_width);
  }
  if (options.rope) {
    op::RopeAngles angles = rope_angles(layer, core.key_width);
    if (core.window != 0 && options.window_rope_base != 0) {
      const double base = layer.number("rope.freq_base_swa", options.window_rope_base);
      angles = {rope_frequencies(base, 2 * std::ssize(angles.frequencies)), 1};
    }
    queries = rotate(queries, angles, {core.key_width, *options.rope});
    keys = rotate(keys, angles, {core.key_width, *options.rope});
  }

  Value mixed = attend(std::move(core), queries, keys, values);
  if (options.output_gate) mixed = mixed * activate(gate, Activation::sigmoid);
  return linear(layer[options.output], mixed, x.width());
}

}  // namespace inferrel

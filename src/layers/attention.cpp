#include "layers/attention.h"

#include <bit>
#include <cmath>

#include "layers/linear.h"
#include "layers/rope.h"

namespace inferrel {
namespace {

int64_t sliding_window(const Scope& layer, int64_t period) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  const bool slides = layer.integer("attention.sliding_window", 0) != 0 && layer.in_pattern(kPattern, kPattern, period);
  return slides ? layer.size("attention.sliding_window") : 0;
}

/// A geometric series over the largest power of two of heads. Further heads fall between its terms.
Floats alibi_slopes(int64_t heads, double last_exponent) {
  const auto regular = static_cast<double>(std::bit_floor(static_cast<uint64_t>(heads)));
  Floats slopes(heads);
  for (double head = 0; float& slope : slopes) {
    const double step = head < regular ? head + 1 : head - regular + 0.5;
    slope = static_cast<float>(std::exp2(-last_exponent * step / regular));
    ++head;
  }
  return slopes;
}

}  // namespace

op::Attention attention_core(const Scope& layer, const AttentionOptions& options) {
  const int64_t heads = layer.size("attention.head_count");
  const int64_t key_width = layer.size("attention.key_length", layer.size("embedding_length") / heads);
  const double scale = layer.number("attention.scale", options.scale.value_or(1 / std::sqrt(key_width)));
  const double alibi = layer.number("attention.max_alibi_bias", options.alibi);
  return {.heads = heads,
          .kv_heads = layer.size("attention.head_count_kv", heads),
          .key_width = key_width,
          .value_width = layer.size("attention.value_length", key_width),
          .scale = static_cast<float>(scale),
          .causal = options.causal,
          .window = sliding_window(layer, options.window_period),
          .distance_bias = options.distance_bias,
          .soft_cap = static_cast<float>(layer.number("attn_logit_softcapping", 0)),
          .slopes = alibi == 0 ? Floats{} : alibi_slopes(heads, alibi),
          .sinks = layer["attn_sinks"].has() ? layer["attn_sinks"].floats({heads}) : Floats{}};
}

Projections project(const Scope& layer, Value x, const op::Attention& core) {
  const int64_t queries = core.heads * core.key_width;
  const int64_t keys = core.kv_heads * core.key_width;
  const int64_t values = core.kv_heads * core.value_width;
  const auto limit = static_cast<float>(layer.number("attention.clamp_kqv", 0));
  const auto projection = [&](std::string_view name, int64_t width) {
    const Value result = linear(layer[name], x, width);
    return limit > 0 ? clamp(result, -limit, limit) : result;
  };
  if (!layer["attn_qkv"].has())
    return {projection("attn_q", queries), projection("attn_k", keys), projection("attn_v", values)};
  const Value all = projection("attn_qkv", queries + keys + values);
  return {slice(all, 0, queries), slice(all, queries, keys), slice(all, queries + keys, values)};
}

Projections positioned(const Scope& layer, Projections projections, const op::Attention& core,
                       const AttentionOptions& options) {
  auto& [queries, keys, values] = projections;
  if (options.qk_norm) {
    queries = options.qk_norm(layer["attn_q_norm"], queries, core.key_width);
    keys = options.qk_norm(layer["attn_k_norm"], keys, core.key_width);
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
  return projections;
}

int history_state(GraphBuilder& graph, const Scope& layer, const op::Attention& core) {
  return graph.state({layer["attn"].name(), StateSpec::history, core.kv_heads, core.key_width, core.value_width,
                      core.window ? core.window : core.chunk});
}

Value attend(const Scope& layer, op::Attention core, const Projections& projections) {
  GraphBuilder& graph = *projections.queries.builder;
  if (graph.entry() == Entry::decode) core.state = history_state(graph, layer, core);
  // Some language models are trained further, as embedders, to look both ways.
  if (graph.entry() == Entry::text) core.causal &= layer.flag("attention.causal", true);
  return attend(std::move(core), projections.queries, projections.keys, projections.values);
}

Value attention(const Scope& layer, Value x, const AttentionOptions& options) {
  const op::Attention core = attention_core(layer, options);
  const Value mixed = attend(layer, core, positioned(layer, project(layer, x, core), core, options));
  return linear(layer[options.output], mixed, x.width());
}

}  // namespace inferrel

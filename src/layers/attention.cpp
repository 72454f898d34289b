#include "layers/attention.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "layers/linear.h"
#include "layers/rope.h"

namespace inferrel {
namespace {

bool slides(const Scope& layer, const AttentionOptions& options) {
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  if (!options.full_layer_first || layer.has_list(kPattern))
    return layer.in_pattern(kPattern, kPattern, options.window_period);
  const int64_t period = layer.integer(kPattern, options.window_period);
  return period <= 0 || layer.layer() % period != 0;
}

int64_t sliding_window(const Scope& layer, const AttentionOptions& options) {
  if (layer.integer("attention.sliding_window", 0) == 0 || !slides(layer, options)) return 0;
  const int64_t length = layer.size("attention.sliding_window");
  return options.causal ? length : length / 2 + 1;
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
  const int64_t heads = layer.size("attention.head_count", {}, kLargestHeadSize);
  const int64_t key_width =
      layer.size("attention.key_length", layer.size("embedding_length") / heads, kLargestHeadSize);
  const double scale = layer.number("attention.scale", options.scale.value_or(1 / std::sqrt(key_width)));
  const double alibi = layer.number("attention.max_alibi_bias", options.alibi);
  return {.heads = heads,
          .kv_heads = layer.divisor("attention.head_count_kv", heads, "attention.head_count", heads),
          .key_width = key_width,
          .value_width = layer.size("attention.value_length", key_width),
          .scale = static_cast<float>(scale),
          .causal = options.causal,
          .window = sliding_window(layer, options),
          .distance_bias = options.distance_bias,
          .soft_cap = static_cast<float>(layer.number("attn_logit_softcapping", 0)),
          .slopes = alibi == 0 ? Floats{} : alibi_slopes(heads, alibi),
          .sinks = layer["attn_sinks"].has() ? layer["attn_sinks"].floats({heads}) : Floats{}};
}

Projections project(const Scope& layer, Value x, const op::Attention& core) {
  const int64_t queries = core.heads * core.key_width;
  const int64_t keys = core.kv_heads * core.key_width;
  const int64_t values = core.kv_heads * core.value_width;
  const auto limit = static_cast<float>(layer.bound("attention.clamp_kqv", 0));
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
  op::RopeAngles angles = options.rope ? rope_angles(layer, core.key_width) : op::RopeAngles{};
  if (options.rope && core.window != 0 && options.window_rope_base != 0) {
    const double base = layer.positive("rope.freq_base_swa", options.window_rope_base);
    angles = {rope_frequencies(base, 2 * std::ssize(angles.frequencies)), 1};
  }
  const auto position = [&](std::string_view norm, Value heads) {
    if (options.qk_norm && !options.norms_after_rope) heads = options.qk_norm(layer[norm], heads, core.key_width);
    if (options.rope) heads = rotate(heads, angles, {core.key_width, *options.rope});
    return options.qk_norm && options.norms_after_rope ? options.qk_norm(layer[norm], heads, core.key_width) : heads;
  };
  projections.queries = position("attn_q_norm", projections.queries);
  if (projections.keys.builder) projections.keys = position("attn_k_norm", projections.keys);
  return projections;
}

Scope key_owner(const Scope& layer, const AttentionOptions& options) {
  const std::vector<Scope> layers = layer.root().layers();
  const int64_t owners =
      std::ssize(layers) - std::clamp<int64_t>(layer.integer("attention.shared_kv_layers", 0), 0, kMostLayers);
  if (layer.layer() < owners) return layer;
  for (int64_t index = owners - 1; index >= 0; --index) {
    if (sliding_window(layers[index], options) == sliding_window(layer, options)) return layers[index];
  }
  fail("layer {} has no earlier layer to share keys with; correct attention.shared_kv_layers", layer.layer());
}

int history_state(GraphBuilder& graph, const Scope& layer, const op::Attention& core) {
  return graph.state({layer["attn"].name(), StateSpec::history, core.kv_heads, core.key_width, core.value_width,
                      core.window ? core.window : core.chunk});
}

Value attend(const Scope& layer, op::Attention core, const Projections& projections) {
  GraphBuilder& graph = *projections.queries.builder;
  if (graph.entry() == Entry::decode && core.causal) core.state = history_state(graph, layer, core);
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

#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

struct AttentionOptions {
  std::optional<RopePairs> rope{};
  /// Applied to queries and to keys before RoPE, with the scopes `attn_q_norm` and `attn_k_norm`. `rms_norm` fits.
  Value (*qk_norm)(const Scope& scope, Value x, int64_t head_width) = nullptr;
  bool norms_after_rope = false;  ///< `qk_norm` comes second.
  bool causal = true;             ///< If not, a sliding window reaches half its length each way.
  std::optional<double> scale{};  ///< Unless the model states one. The default is 1 / sqrt(head width).
  /// If the model has a sliding window and does not say where: the last layer of each period has none. 0: all slide.
  int64_t window_period = 0;
  bool full_layer_first = false;  ///< It is the first of each period that has none.
  double window_rope_base = 0;    ///< If not 0, sliding layers have an unscaled RoPE of their own, by default this.
  double alibi = 0;               ///< If not 0, the last head's slope is 2 to the minus this, unless the model says.
  Floats distance_bias{};
  std::string_view output = "attn_output";
};

/// Self-attention, from the projections to the output's.
Value attention(const Scope& layer, Value x, const AttentionOptions& options = {});

/// For architectures in which only some models normalise their queries and keys. A folder may state `qk_norm`.
inline bool has_qk_norm(const Scope& layer) { return layer.flag("qk_norm", layer["attn_q_norm"].has()); }

// Its steps, for a model that does something else between them.

struct Projections {
  Value queries, keys, values;
};

/// The layer's heads, scale, mask and score terms.
op::Attention attention_core(const Scope& layer, const AttentionOptions& options = {});

/// From `attn_qkv`, or else `attn_q`, `attn_k` and `attn_v`; clamped if the model says so.
Projections project(const Scope& layer, Value x, const op::Attention& core);

/// Applies the options' norm and RoPE to the queries, and to the keys if there are any.
Projections positioned(const Scope& layer, Projections projections, const op::Attention& core,
                       const AttentionOptions& options);

/// The state in which a layer of a generating model remembers its keys and values.
int history_state(GraphBuilder& graph, const Scope& layer, const op::Attention& core);

/// The layer whose keys and values this one reads: itself or, in the last `attention.shared_kv_layers`, the last one
/// before those that has the same window.
Scope key_owner(const Scope& layer, const AttentionOptions& options);

/// The heads' outputs, side by side.
Value attend(const Scope& layer, op::Attention core, const Projections& projections);

}  // namespace inferrel

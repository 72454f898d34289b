#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

struct AttentionOptions {
  std::optional<RopePairs> rope{};
  bool qk_norm = false;  ///< An RMS norm on each head's queries and keys, before RoPE.
  bool causal = true;
  std::optional<double> scale{};  ///< Unless the model states one. The default is 1 / sqrt(head width).
  /// If the model has a sliding window and does not say where: the last layer of each period has none. 0: all slide.
  int64_t window_period = 0;
  double window_rope_base = 0;  ///< If not 0, sliding layers have an unscaled RoPE of their own, by default this.
  bool output_gate = false;     ///< Each head's queries are followed by a sigmoid gate for its output.
  Floats distance_bias{};
  std::string_view output = "attn_output";
};

/// The layer's head counts and widths, with the usual scale.
op::Attention attention_heads(const Scope& layer);

/// Self-attention, from the projections to the output's. A causal one remembers its keys and values.
Value attention(const Scope& layer, Value x, const AttentionOptions& options = {});

}  // namespace inferrel

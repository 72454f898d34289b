#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// What an architecture does unless the model's settings say otherwise.
struct ExpertOptions {
  Activation activation = Activation::silu;
  op::Route::Scoring scoring = op::Route::softmax;
  bool renormalize = true;
  std::optional<int64_t> width{};  ///< Of an expert's hidden layer. The default is `feed_forward_length`.
};

/// A gated MLP for each expert, of which a router picks a few for each token, plus the shared expert if there is one.
Value mixture(const Scope& layer, Value x, const ExpertOptions& options = {});

/// `mixture` with the usual router, in the form of `gated_mlp`.
inline Value experts(const Scope& layer, Value x, Activation usual) { return mixture(layer, x, {usual}); }

/// `mixture` in a layer that has a router, and `gated_mlp` in any other.
Value mixture_or_mlp(const Scope& layer, Value x, const ExpertOptions& options = {});

// The steps of `mixture`, for a model that does something else between them:
//
//     routing = route(router_logits(layer, x), routing_rules(layer));
//     mix(expert_mlp(layer, x, routing), routing) + shared_expert(layer, x)

/// From `ffn_gate_inp`.
Value router_logits(const Scope& layer, Value x);

/// The model's `expert_*` settings, and the layer's `exp_probs_b`.
op::Route routing_rules(const Scope& layer, const ExpertOptions& options = {});

/// A row for each choice, not yet weighted.
Value expert_mlp(const Scope& layer, Value x, Value routing, const ExpertOptions& options = {});

/// The `ffn_*_shexp` MLP, times the sigmoid of `ffn_gate_inp_shexp` if the layer has that.
Value shared_expert(const Scope& layer, Value x, Activation usual = Activation::silu);

// The steps of `expert_mlp`.

int64_t expert_width(const Scope& layer, const ExpertOptions& options = {});

/// `linear`, with the chosen experts' weights and biases.
Value expert_linear(const Scope& scope, Value x, int64_t width, Value routing);

}  // namespace inferrel

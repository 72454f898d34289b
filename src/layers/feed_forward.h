#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

// Each takes the architecture's usual activation, which the model's `activation` setting overrides.

/// The activation that the model's settings name, as Hugging Face spells it.
Activation activation(const Scope& scope, Activation usual, std::string_view key = "activation");

/// down(activation(up(x)))
Value mlp(const Scope& layer, Value x, Activation usual);

/// down(activation(gate(x)) * up(x)). Without `ffn_gate`, the gate is the first half of `ffn_up`.
Value gated_mlp(const Scope& layer, Value x, Activation usual);

/// The same with a hidden layer of `width`, from tensors whose names may have a suffix.
Value sized_gated_mlp(const Scope& layer, Value x, Activation usual, int64_t width, std::string_view suffix = {});

}  // namespace inferrel

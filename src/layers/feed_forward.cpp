#include "layers/feed_forward.h"

#include <array>

#include "base/error.h"
#include "layers/linear.h"

namespace inferrel {

Activation activation(const Scope& scope, Activation usual, std::string_view key) {
  static constexpr std::array<std::pair<std::string_view, Activation>, 10> kNames{{
      {"silu", Activation::silu},
      {"swish", Activation::silu},
      {"relu", Activation::relu},
      {"relu2", Activation::relu_squared},
      {"gelu", Activation::gelu},
      {"gelu_new", Activation::gelu_tanh},
      {"gelu_fast", Activation::gelu_tanh},
      {"gelu_pytorch_tanh", Activation::gelu_tanh},
      {"sigmoid", Activation::sigmoid},
      {"tanh", Activation::tanh},
  }};
  if (!scope.has_setting(key)) return usual;
  const std::string wanted = scope.string(key);
  for (const auto& [name, function] : kNames) {
    if (name == wanted) return function;
  }
  fail("the activation \"{}\" is not supported; this variant of the model cannot be run", wanted);
}

Value mlp(const Scope& layer, Value x, Activation usual) {
  const Value up = linear(layer["ffn_up"], x, layer.size("feed_forward_length"));
  return linear(layer["ffn_down"], activate(up, activation(layer, usual)), x.width());
}

Value gated_mlp(const Scope& layer, Value x, Activation usual) {
  return sized_gated_mlp(layer, x, usual, layer.size("feed_forward_length"));
}

Value sized_gated_mlp(const Scope& layer, Value x, Activation usual, int64_t width, std::string_view suffix) {
  const auto part_named = [&](std::string_view name) { return layer[str("{}{}", name, suffix)]; };
  const Scope gate = part_named("ffn_gate");
  const Scope up = part_named("ffn_up");
  const auto project = [&](const Scope& apart, int64_t half) {
    if (gate.has() || !up.has() || up.first_extent() != 2 * width) return linear(apart, x, width);
    return linear_half(up, x, width, half);
  };
  const Value active = activate(project(gate, 0), activation(layer, usual));
  return linear(part_named("ffn_down"), active * project(up, 1), x.width());
}

}  // namespace inferrel

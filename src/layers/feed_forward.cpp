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
  const int64_t width = layer.size("feed_forward_length");
  const auto project = [&](std::string_view apart, int64_t half) {
    if (layer["ffn_gate"].has() || !layer["ffn_up"].has() || layer["ffn_up"].first_extent() != 2 * width)
      return linear(layer[apart], x, width);
    op::Linear::Part part{rows_of(layer["ffn_up"].matrix({2 * width, x.width()}), half * width, width),
                          layer["ffn_up"].bias({2 * width})};
    if (!part.bias.empty()) part.bias = {part.bias.begin() + half * width, part.bias.begin() + (half + 1) * width};
    return product(x, std::move(part));
  };
  const Value gate = activate(project("ffn_gate", 0), activation(layer, usual));
  return linear(layer["ffn_down"], gate * project("ffn_up", 1), x.width());
}

Value experts(const Scope& layer, Value x, Activation usual) {
  const int64_t count = layer.size("expert_count");
  const int64_t width = layer.size(layer.has_setting("expert_feed_forward_length") ? "expert_feed_forward_length"
                                                                                   : "feed_forward_length");
  const Value routing = route(product(x, {layer["ffn_gate_inp"].exact_matrix({count, x.width()})}),
                              {layer.size("expert_used_count"), layer.flag("expert_weights_norm", true)});
  const auto project = [&](std::string_view apart, int64_t half) {
    const Scope together = layer["ffn_gate_up_exps"];
    return expert_product(x,
                          {together.has() ? rows_of(together.matrix({count, 2 * width, x.width()}), half * width, width)
                                          : layer[apart].matrix({count, width, x.width()})},
                          routing);
  };
  const Value gate = activate(project("ffn_gate_exps", 0), activation(layer, usual));
  const Value hidden = gate * project("ffn_up_exps", 1);
  return mix(expert_product(hidden, {layer["ffn_down_exps"].matrix({count, x.width(), width})}, routing), routing);
}

}  // namespace inferrel

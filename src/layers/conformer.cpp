#include "layers/conformer.h"

#include "layers/layers.h"

namespace inferrel {
namespace {

Value half_mlp(const Scope& part, Value x, Activation function) {
  return mlp(part, layer_norm(part["norm"], x), function) * 0.5;
}

Value rotary_attention(const Scope& layer, Value x, bool rotates_input) {
  const AttentionOptions options{.rope = RopePairs::halves, .causal = false};
  if (!rotates_input) return attention(layer, x, options);
  const op::Attention core = attention_core(layer, options);
  const Value turned = rotate(x, rope_angles(layer, core.key_width), {core.key_width, RopePairs::halves});
  const auto projected = [&](std::string_view name, Value source) { return linear(layer[name], source, x.width()); };
  const Projections projections{projected("attn_q", turned), projected("attn_k", turned), projected("attn_v", x)};
  return projected("attn_output", attend(layer, core, projections));
}

/// Its products have no biases, so it takes a scope that does not insist on them.
Value gated_convolution(const Scope& part, Value x, const ConformerOptions& options) {
  const Scope biased = part.with_biases();
  const int64_t width = x.width();
  x = layer_norm(biased["norm"], x);
  x = activate(linear_half(part["up"], x, width, 1), Activation::sigmoid) * linear_half(part["up"], x, width, 0);
  x = depthwise_conv1d(part["depthwise"], x, part.size("conv_kernel"));
  if (options.normalizes_convolution) x = layer_norm(biased["depthwise_norm"], x);
  return linear(part["down"], activate(x, options.activation), width);
}

}  // namespace

Value conformer_block(const Scope& layer, Value x, const ConformerOptions& options) {
  const Scope biased = layer.with_biases();
  x += half_mlp(biased["ffn1"], x, options.activation);
  x += rotary_attention(biased, layer_norm(biased["attn_norm"], x), options.rotates_input);
  x += gated_convolution(layer["conv"], x, options);
  x += half_mlp(biased["ffn2"], x, options.activation);
  return layer_norm(biased["layer_output_norm"], x);
}

}  // namespace inferrel

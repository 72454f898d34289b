#include "layers/layer_embeddings.h"

#include <cmath>

#include "layers/feed_forward.h"
#include "layers/linear.h"
#include "layers/norms.h"

namespace inferrel {
namespace {

constexpr std::string_view kWidth = "embedding_length_per_layer_input";

}  // namespace

Value layer_embeddings(const Scope& model, Value tokens, Value x) {
  const int64_t width = model.size(kWidth);
  const int64_t all = model.size("block_count") * width;
  const Matrix table = model["per_layer_token_embd"].matrix({model["token_embd"].first_extent(), all});
  const Value stored = embed(table, tokens) * std::sqrt(width);
  const Value projected = linear(model["per_layer_model_proj"], x, all) * (1 / std::sqrt(x.width()));
  return (rms_norm(model["per_layer_proj_norm"], projected, width) + stored) * std::sqrt(0.5);
}

Value embedding_branch(const Scope& layer, Value x, Value embeddings) {
  const int64_t width = layer.size(kWidth);
  const Value gate = activate(linear(layer["inp_gate"], x, width), activation(layer, Activation::gelu_tanh));
  const Value gated = gate * slice(embeddings, layer.layer() * width, width);
  return rms_norm(layer["post_norm"], linear(layer["proj"], gated, x.width()));
}

}  // namespace inferrel

#include "layers/blocks.h"

#include "layers/feed_forward.h"
#include "layers/norms.h"

namespace inferrel {

Value post_norm_block(const Scope& layer, Value x) {
  return post_norm_block(layer, x, {.causal = false}, [&](Value y) { return mlp(layer, y, Activation::gelu); });
}

Value post_norm_block(const Scope& layer, Value x, const AttentionOptions& options,
                      const std::function<Value(Value)>& feed_forward) {
  x = layer_norm(layer["attn_output_norm"], x + attention(layer, x, options));
  return layer_norm(layer["layer_output_norm"], x + feed_forward(x));
}

}  // namespace inferrel

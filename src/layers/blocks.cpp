#include "layers/blocks.h"

#include "layers/attention.h"
#include "layers/feed_forward.h"
#include "layers/norms.h"

namespace inferrel {

Value post_norm_block(const Scope& layer, Value x) {
  x = layer_norm(layer["attn_output_norm"], x + attention(layer, x, {.causal = false}));
  return layer_norm(layer["layer_output_norm"], x + mlp(layer, x, Activation::gelu));
}

}  // namespace inferrel

// Arcee's AFM: Llama with a plain MLP and a squared ReLU.

#include "architectures/llama.h"

namespace inferrel {
namespace {

class Arcee : public Llama {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::neighbours});
    return x + mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::relu_squared);
  }
};

REGISTER_ARCHITECTURE(Arcee, {.name = "arcee", .hf = {"ArceeForCausalLM"}});

}  // namespace
}  // namespace inferrel

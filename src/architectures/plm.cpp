// PLM: latent attention, and an MLP with a squared ReLU and no gate.

#include "architectures/core/decoder.h"
#include "architectures/core/latent_mapping.h"

namespace inferrel {
namespace {

class Plm : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += latent_attention(layer, rms_norm(layer["attn_norm"], x), RopePairs::neighbours);
    return x + mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::relu_squared);
  }

  void map_folder(FolderView& folder) const override { map_latent(folder); }
};

REGISTER_ARCHITECTURE(Plm, {.name = "plm", .hf = {"PLMForCausalLM"}});

}  // namespace
}  // namespace inferrel

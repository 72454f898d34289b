// The first Gemma: Llama with GELU and scaled embeddings.

#include "architectures/gemma_family.h"

namespace inferrel {
namespace {

class Gemma : public GemmaFamily {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::gelu_tanh);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"head_dim", 256}});
    folder.require("use_bidirectional_attention", false);
    // The first folders say "gelu" for the tanh form that the models were trained with.
    if (folder.config().string("hidden_act", "gelu") == "gelu")
      folder.assume({{"hidden_activation", "gelu_pytorch_tanh"}});
    folder.alias({{"hidden_act", "hidden_activation"}});
    map_standard(folder);
    add_one_to_norms(folder);
  }
};

REGISTER_ARCHITECTURE(Gemma, {.name = "gemma", .hf = {"GemmaForCausalLM"}});

}  // namespace
}  // namespace inferrel

// EXAONE 3: Llama with GPT-2's names.

#include "architectures/core/gpt_mapping.h"
#include "architectures/llama.h"

namespace inferrel {
namespace {

class Exaone : public Decoder {
  Value block(const Scope& layer, Value x) const override { return llama_block(layer, x, {.rope = RopePairs::halves}); }

  void map_folder(FolderView& folder) const override {
    folder.alias({{"num_hidden_layers", "num_layers"}, {"rms_norm_eps", "layer_norm_epsilon"}});
    folder.rename(
        {{"attn.attention", "self_attn"}, {"out_proj", "o_proj"}, {"c_fc_0", "gate_proj"}, {"c_fc_1", "up_proj"}});
    map_gpt(folder);
  }
};

REGISTER_ARCHITECTURE(Exaone, {.name = "exaone", .hf = {"ExaoneForCausalLM"}});

}  // namespace
}  // namespace inferrel

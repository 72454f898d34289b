// Falcon: attention and a plain MLP side by side, after one layer norm or one each.

#include "architectures/core/decoder.h"
#include "architectures/core/gpt_mapping.h"

namespace inferrel {
namespace {

class Falcon : public LayerNormDecoder {
  Value block(const Scope& layer, Value x) const override {
    // Where there are two norms, GGUF's first is the MLP's.
    const Value normed = layer_norm(layer["attn_norm"], x);
    const Value attended = layer["attn_norm_2"].has() ? layer_norm(layer["attn_norm_2"], x) : normed;
    return x + attention(layer, attended, {.rope = RopePairs::halves}) + mlp(layer, normed, Activation::gelu);
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.assume({{"max_position_embeddings", 2048}});
    folder.require("alibi", false);
    folder.require("parallel_attn", true);
    if (config.flag("new_decoder_architecture", false)) {
      folder.alias({{"num_key_value_heads", "num_kv_heads"}});
    } else if (config.flag("multi_query", true)) {
      folder.assume({{"num_key_value_heads", 1}});
    }
    folder.alias({{"num_key_value_heads", "n_head_kv"}, {"hidden_act", "activation"}});
    folder.rename({{"ln_mlp", "attn_norm"}, {"ln_attn", "attn_norm_2"}});
    map_gpt(folder);
    ungroup_qkv(folder);
    folder.expect_biases({"attn_qkv", "attn_output", "ffn_up", "ffn_down"}, config.flag("bias", false));
    folder.expect_biases({"attn_norm", "attn_norm_2", "output_norm"}, true);
  }
};

REGISTER_ARCHITECTURE(Falcon, {.name = "falcon", .hf = {"FalconForCausalLM", "RWForCausalLM"}});

}  // namespace
}  // namespace inferrel

// Snowflake Arctic: a small Llama block, with experts beside all of it.

#include "architectures/core/decoder.h"
#include "architectures/core/expert_mapping.h"

namespace inferrel {
namespace {

class Arctic : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const Value routed = mixture(layer, rms_norm(layer["ffn_norm_exps"], x));
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::neighbours});
    return x + sized_gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu, x.width()) + routed;
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"parallel_attn_mlp_res", false}, {"rope_theta", 1e6}});
    folder.require("parallel_attn_mlp_res", true);
    folder.rename(
        {{"post_attention_layernorm", "ffn_norm_exps"}, {"residual_layernorm", "ffn_norm"}, {"residual_mlp", "mlp"}});
    rename_numbered_experts(folder);
    map_standard(folder);
    pair_rope_neighbours(folder);
  }
};

REGISTER_ARCHITECTURE(Arctic, {.name = "arctic", .hf = {"ArcticForCausalLM"}});

}  // namespace
}  // namespace inferrel

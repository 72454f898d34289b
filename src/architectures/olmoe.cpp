// OLMoE: experts, and an RMS norm across all heads' queries and keys.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Olmoe : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x),
                   {.rope = RopePairs::halves, .qk_norm = rms_norm_across_heads});
    return x + mixture(layer, rms_norm(layer["ffn_norm"], x), {.renormalize = false});
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"rms_norm_eps", 1e-5}});
    folder.forbid("clip_qkv");
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(Olmoe, {.name = "olmoe", .hf = {"OlmoeForCausalLM"}});

}  // namespace
}  // namespace inferrel

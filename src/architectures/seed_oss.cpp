// Seed-OSS: Qwen2's block, with another name in GGUF for its second norm.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class SeedOss : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    return x + gated_mlp(layer, rms_norm(layer["post_attention_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false},
                   {"head_dim", 128},
                   {"rms_norm_eps", 1e-6},
                   {"attention_bias", true},
                   {"attention_out_bias", false}});
    folder.rename({{"post_attention_layernorm", "post_attention_norm"}});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(SeedOss, {.name = "seed_oss", .hf = {"SeedOssForCausalLM"}});

}  // namespace
}  // namespace inferrel

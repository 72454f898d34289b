// Qwen1.5 and Qwen2 with experts, beside a shared one that has a gate.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Qwen2Moe : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    // The first GGUF files do not state the experts' width.
    const int64_t width = layer.size("feed_forward_length") / layer.size("expert_used_count");
    return x + mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x), {.renormalize = false, .width = width});
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"use_sliding_window", false}});
    // Releases of `transformers` disagree on which layers would slide.
    if (!folder.config().contains("layer_types")) folder.require("use_sliding_window", false);
    map_standard(folder);
    folder.expect_biases({"attn_q", "attn_k", "attn_v"}, folder.config().flag("qkv_bias", true));
  }
};

REGISTER_ARCHITECTURE(Qwen2Moe, {.name = "qwen2moe", .hf = {"Qwen2MoeForCausalLM"}});

}  // namespace
}  // namespace inferrel

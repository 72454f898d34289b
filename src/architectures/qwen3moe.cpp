// Qwen3 with experts in place of its MLP, in some layers or all.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Qwen3Moe : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves, .qk_norm = rms_norm});
    const auto feed_forward = layer["ffn_gate"].has() ? gated_mlp : experts;
    return x + feed_forward(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"use_sliding_window", false}, {"norm_topk_prob", false}});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(Qwen3Moe, {.name = "qwen3moe", .hf = {"Qwen3MoeForCausalLM"}});

}  // namespace
}  // namespace inferrel

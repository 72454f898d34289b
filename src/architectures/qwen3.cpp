// Qwen3: Llama with an RMS norm on each head's queries and keys.

#include "architectures/qwen2.h"
#include "architectures/qwen3-reranker.h"

namespace inferrel {
namespace {

class Qwen3 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves, .qk_norm = rms_norm});
    return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"head_dim", 128}});
    map_qwen_window(folder);
    map_with_reranker(folder);
  }
};

REGISTER_ARCHITECTURE(Qwen3, {.name = "qwen3", .hf = {"Qwen3ForCausalLM"}});

}  // namespace
}  // namespace inferrel

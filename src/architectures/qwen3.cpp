// Qwen3: Llama with an RMS norm on each head's queries and keys.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Qwen3 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves, .qk_norm = rms_norm});
    return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"use_sliding_window", false}, {"head_dim", 128}});
    if (const Metadata& config = folder.config(); config.flag("use_sliding_window")) {
      // Unless `layer_types` says otherwise, the window starts at layer `max_window_layers`.
      Metadata::Integers slides;
      for (int64_t layer = 0; layer < std::min(folder.size("num_hidden_layers"), kMostLayers); ++layer) {
        slides.push_back(layer >= config.integer("max_window_layers", 28));
      }
      folder.set("attention.sliding_window_pattern", slides);
    }
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(Qwen3, {.name = "qwen3", .hf = {"Qwen3ForCausalLM"}});

}  // namespace
}  // namespace inferrel

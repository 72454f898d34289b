// dots.llm1: Qwen3's attention, and DeepSeek V3's experts.

#include "architectures/core/decoder.h"
#include "architectures/core/expert_mapping.h"

namespace inferrel {
namespace {

class Dots1 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves, .qk_norm = rms_norm});
    return x +
           mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x), {.scoring = op::Route::sigmoid, .renormalize = false});
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.assume({{"tie_word_embeddings", false}, {"norm_topk_prob", false}});
    assume_sigmoid_router(folder);
    if (!config.contains("layer_types")) {
      // Only the layers after these would slide.
      if (config.integer("max_window_layers", 62) < folder.size("num_hidden_layers")) folder.forbid("sliding_window");
      folder.forget("sliding_window");
    }
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(Dots1, {.name = "dots1", .hf = {"Dots1ForCausalLM"}});

}  // namespace
}  // namespace inferrel

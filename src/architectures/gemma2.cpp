// Gemma 2: norms on both sides of each branch, capped scores, and a window on every other layer.

#include "architectures/gemma_family.h"

namespace inferrel {
namespace {

class Gemma2 : public GemmaFamily {
  Value block(const Scope& layer, Value x) const override {
    // The earliest GGUF files lack the window, and would run wrongly without it.
    layer.size("attention.sliding_window");
    return sandwich_block(layer, x, {.rope = RopePairs::halves, .window_period = 2}, /*depth_of_27b=*/46);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"head_dim", 256}, {"sliding_window", 4096}});
    folder.require("use_bidirectional_attention", false);
    map_sandwich(folder);
    folder.copy({{"attn_logit_softcapping", "attn_logit_softcapping"}});
    folder.set("attention.scale", 1 / std::sqrt(folder.config().number("query_pre_attn_scalar", 256)));
    add_one_to_norms(folder);
  }
};

REGISTER_ARCHITECTURE(Gemma2, {.name = "gemma2", .hf = {"Gemma2ForCausalLM"}});

}  // namespace
}  // namespace inferrel

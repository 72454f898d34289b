// Dream: Qwen2.5, trained further to unmask.

#include "architectures/diffusion.h"
#include "architectures/llama.h"

namespace inferrel {
namespace {

class Dream : public Diffusion {
  Value block(const Scope& layer, Value x) const override {
    return llama_block(layer, x, {.rope = RopePairs::halves, .causal = false});
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"attention_bias", true}, {"attention_out_bias", false}, {"mask_token_id", 151666}});
    map_diffusion(folder, /*shifts_logits=*/true);
  }
};

REGISTER_ARCHITECTURE(Dream, {.name = "dream", .hf = {"DreamModel"}});

}  // namespace
}  // namespace inferrel

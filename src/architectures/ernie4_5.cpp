// The dense ERNIE 4.5: Llama, whose folders pair RoPE's neighbours as GGUF does.

#include "architectures/llama.h"

namespace inferrel {
namespace {

class Ernie45 : public Llama {
  void map_folder(FolderView& folder) const override {
    folder.assume({{"head_dim", 128}, {"rope_theta", 5e5}, {"rms_norm_eps", 1e-5}});
    folder.alias({{"attention_bias", "use_bias"}, {"mlp_bias", "use_bias"}});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(Ernie45, {.name = "ernie4_5", .hf = {"Ernie4_5ForCausalLM", "Ernie4_5_ForCausalLM"}});

}  // namespace
}  // namespace inferrel

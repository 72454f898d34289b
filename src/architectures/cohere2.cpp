// Command R7B and Command A: three sliding layers with RoPE to each full one without positions.

#include "architectures/cohere.h"

namespace inferrel {
namespace {

class Cohere2 : public Cohere {
  AttentionOptions attention_options(const Scope& layer) const override {
    AttentionOptions options{.window_period = 4};
    if (attention_core(layer, options).window != 0) options.rope = RopePairs::neighbours;
    return options;
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"sliding_window", 4096}});
    // Some folders hold biases of zeros, which the class never loads.
    if (!folder.config().flag("attention_bias", false)) folder.drop({"bias"});
    Cohere::map_folder(folder);
  }
};

REGISTER_ARCHITECTURE(Cohere2, {.name = "cohere2", .hf = {"Cohere2ForCausalLM"}});

}  // namespace
}  // namespace inferrel

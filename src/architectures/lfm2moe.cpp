// LFM2 with experts after its first layers.

#include "architectures/lfm2.h"

namespace inferrel {
namespace {

class Lfm2Moe : public Lfm2 {
  void map_folder(FolderView& folder) const override {
    folder.assume({{"scoring_func", "sigmoid"}, {"num_dense_layers", 2}});
    folder.alias({{"first_k_dense_replace", "num_dense_layers"}});
    folder.rename({{"feed_forward.expert_bias", "exp_probs_b.bias"}});
    Lfm2::map_folder(folder);
  }
};

REGISTER_ARCHITECTURE(Lfm2Moe, {.name = "lfm2moe", .hf = {"Lfm2MoeForCausalLM"}});

}  // namespace
}  // namespace inferrel

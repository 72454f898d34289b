// Command R and Aya. The largest normalises each head's queries and keys with a weight of its own.

#include "architectures/cohere.h"

namespace inferrel {
namespace {

class CommandR : public Cohere {
  AttentionOptions attention_options(const Scope& layer) const override {
    return {.rope = RopePairs::neighbours, .qk_norm = has_qk_norm(layer) ? layer_norm_by_head : nullptr};
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"rope_theta", 5e5}});
    folder.alias({{"max_position_embeddings", "model_max_length"}});
    folder.copy({{"inferrel.qk_norm", "use_qk_norm"}});
    Cohere::map_folder(folder);
  }
};

REGISTER_ARCHITECTURE(CommandR, {.name = "command-r", .hf = {"CohereForCausalLM"}});

}  // namespace
}  // namespace inferrel

// StarCoder: GPT-2 with one head of keys and values for all its queries.

#include "architectures/gpt2.h"

namespace inferrel {
namespace {

class StarCoder : public Gpt2 {
  void map_folder(FolderView& folder) const override {
    if (folder.config().flag("multi_query", true)) folder.assume({{"num_key_value_heads", 1}});
    map_gpt(folder);
    ungroup_qkv(folder);
  }
};

REGISTER_ARCHITECTURE(StarCoder, {.name = "starcoder", .hf = {"GPTBigCodeForCausalLM"}});

}  // namespace
}  // namespace inferrel

// Hunyuan with experts, beside a shared one.

#include <algorithm>

#include "architectures/hunyuan-dense.h"
#include "base/error.h"

namespace inferrel {
namespace {

/// The published settings repeat some numbers for each layer.
int64_t common_size(const Metadata& config, std::string_view key) {
  const Metadata::Integers sizes = config.integers(key);
  if (sizes.empty() || std::ranges::count(sizes, sizes[0]) != std::ssize(sizes))
    fail("the setting {} must be one number for all layers; this variant of the model cannot be run", key);
  return checked_size(key, sizes[0]);
}

class HunyuanMoe : public Hunyuan {
  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.assume({{"moe_intermediate_size", folder.size("intermediate_size")}, {"num_shared_expert", 1}});
    folder.require("norm_topk_prob", true);
    folder.rename({{"mlp.gate.wg", "mlp.gate"}, {"mlp.shared_mlp", "mlp.shared_expert"}});
    Hunyuan::map_folder(folder);
    folder.set("expert_count", common_size(config, "num_experts"));
    folder.set("expert_used_count", common_size(config, "moe_topk"));
    folder.set("expert_feed_forward_length", common_size(config, "moe_intermediate_size"));
    folder.set("expert_shared_feed_forward_length",
               common_size(config, "num_shared_expert") * folder.size("intermediate_size"));
  }
};

REGISTER_ARCHITECTURE(HunyuanMoe, {.name = "hunyuan-moe", .hf = {"HunYuanMoEV1ForCausalLM"}});

}  // namespace
}  // namespace inferrel

// Mamba 2, whose scan has heads that each forget at one rate.

#include "architectures/mamba.h"

namespace inferrel {
namespace {

class Mamba2 : public MambaFamily {
  Value block(const Scope& layer, Value x) const override {
    return x + state_space_by_head(layer, rms_norm(layer["attn_norm"], x));
  }

  void map_mixer(FolderView& folder) const override {
    // The authors' own library has other names and defaults.
    const bool of_library = folder.config().contains("ssm_cfg.layer");
    if (of_library) folder.set("inferrel.headless", false);  // though it names no class
    folder.require("ssm_cfg.layer", "Mamba2");
    folder.require("ssm_cfg.norm_before_gate", false);
    folder.alias(
        {{"head_dim", "ssm_cfg.headdim"}, {"n_groups", "ssm_cfg.ngroups"}, {"time_step_limit", "ssm_cfg.dt_limit"}});
    folder.assume({{"mamba_d_state", 128}, {"mamba_expand", 2}, {"head_dim", 64}, {"n_groups", of_library ? 1 : 8}});
    const int64_t heads = folder.size("mamba_expand") * folder.size("hidden_size") / folder.size("head_dim");
    folder.assume({{"mamba_n_heads", heads}, {"tie_word_embeddings", of_library}});
    folder.alias({{"mamba_n_groups", "n_groups"}});
    folder.forget("head_dim");
    map_state_space_heads(folder, "mixer");
  }
};

REGISTER_ARCHITECTURE(Mamba2, {.name = "mamba2", .hf = {"Mamba2ForCausalLM"}, .mark = "ssm_cfg.layer"});

}  // namespace
}  // namespace inferrel

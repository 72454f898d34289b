// Mamba, whose every layer is a gated selective scan, and FalconMamba, which normalises the scan's inputs.

#include "architectures/mamba.h"

#include "architectures/core/folder_settings.h"

namespace inferrel {
namespace {

class Mamba : public MambaFamily {
  Value block(const Scope& layer, Value x) const override {
    return x + state_space_by_column(layer, rms_norm(layer["attn_norm"], x));
  }

  void map_mixer(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.require("ssm_cfg.layer", "Mamba1");
    folder.assume({{"mamba_d_state", int64_t{16}}});
    folder.alias({{"mamba_dt_rank", "ssm_cfg.dt_rank"},
                  {"mamba_dt_rank", "time_step_rank"},
                  {"mamba_d_ssm", "intermediate_size"}});
    map_state_space(folder, "mixer");
    const bool falcon = names_class(folder, "FalconMamba");
    folder.set("ssm.dt_b_c_rms", falcon);
    if (falcon) folder.set("inferrel.ssm.norm_epsilon", config.number("mixer_rms_eps", 1e-6));
  }
};

REGISTER_ARCHITECTURE(Mamba,
                      {.name = "mamba", .hf = {"MambaForCausalLM", "MambaLMHeadModel", "FalconMambaForCausalLM"}});

}  // namespace
}  // namespace inferrel

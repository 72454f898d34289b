#pragma once

#include "architectures/core/decoder.h"
#include "architectures/core/state_space_mapping.h"
#include "layers/state_space.h"

namespace inferrel {

/// What both Mambas share: every layer is a norm and a scan, and nothing attends.
class MambaFamily : public Decoder {
 protected:
  virtual void map_mixer(FolderView& folder) const = 0;

  void map_folder(FolderView& folder) const override {
    folder.require("hidden_act", "silu");
    folder.assume({{"layer_norm_epsilon", 1e-5}});
    if (!folder.config().contains("hidden_size")) adopt_mamba_library_settings(folder);
    folder.alias({{"rms_norm_eps", "layer_norm_epsilon"},
                  {"mamba_d_state", "state_size"},
                  {"mamba_d_conv", "conv_kernel"},
                  {"mamba_expand", "expand"},
                  {"mamba_proj_bias", "use_bias"},
                  {"mamba_conv_bias", "use_conv_bias"}});
    map_mixer(folder);
    rename_backbone(folder);
    map_attention_free(folder);
    folder.set("feed_forward_length", int64_t{0});
  }
};

}  // namespace inferrel

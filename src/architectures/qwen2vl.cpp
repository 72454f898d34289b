// The text model of Qwen2-VL and Qwen2.5-VL. Its RoPE has three position axes, but text stands at the same place on
// all of them, which leaves Qwen2.

#include "architectures/qwen2.h"

namespace inferrel {
namespace {

class Qwen2Vl : public Qwen2 {
  void map_folder(FolderView& folder) const override {
    folder.assume({{"rope_theta", 1e6}, {"rms_norm_eps", 1e-5}, {"max_window_layers", 80}});
    Qwen2::map_folder(folder);
  }
};

REGISTER_ARCHITECTURE(Qwen2Vl, {.name = "qwen2vl",
                                .hf = {"Qwen2VLForConditionalGeneration", "Qwen2VLModel",
                                       "Qwen2_5_VLForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

// ARWKV: Qwen2 with RWKV-7's time mixing distilled into the place of its attention.

#include "architectures/core/decoder.h"
#include "architectures/core/rwkv_mapping.h"
#include "layers/time_mix.h"

namespace inferrel {
namespace {

class Arwkv7 : public LanguageModel {
  Value run_blocks(const Scope& model, Value tokens) const override {
    Value x = token_embedding(model, tokens);
    Value first_values;
    for (const Scope& layer : own_layers(model)) {
      x += delta_time_mix(layer, rms_norm(layer["attn_norm"], x), first_values);
      x += gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
    }
    return x;
  }

  void map_folder(FolderView& folder) const override {
    folder.require("wkv_version", int64_t{7});
    folder.rename({{"self_attn.time_mixer", "attention"}});
    map_rwkv7(folder);
    folder.set("token_shift_count", int64_t{1});
  }
};

REGISTER_ARCHITECTURE(Arwkv7, {.name = "arwkv7", .hf = {"RwkvHybridForCausalLM"}});

}  // namespace
}  // namespace inferrel

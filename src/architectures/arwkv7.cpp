// ARWKV: Qwen2 with RWKV-7's time mixing distilled into the place of its attention.

#include "architectures/core/decoder.h"
#include "architectures/core/rwkv_mapping.h"
#include "layers/time_mix.h"

namespace inferrel {
namespace {

class Arwkv7 : public Architecture {
 public:
  static constexpr Capabilities kCapabilities = Decoder::kCapabilities;

  void build(GraphBuilder& graph, const Scope& model) const override {
    Value x = token_embedding(model, graph.input(Entry::decode));
    Value first_values;
    for (const Scope& layer : model.layers()) {
      x += delta_time_mix(layer, rms_norm(layer["attn_norm"], x), first_values);
      x += gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
    }
    graph.output(output_head(model, rms_norm(model["output_norm"], select_outputs(x))));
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

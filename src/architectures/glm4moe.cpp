// GLM-4.5 to 4.7, the text model of GLM-4.5V, and Solar Open: plain attention, and DeepSeek V3's experts.

#include "architectures/core/decoder.h"
#include "architectures/core/expert_mapping.h"
#include "architectures/core/folder_settings.h"

namespace inferrel {
namespace {

class Glm4Moe : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x),
                   {.rope = RopePairs::halves, .qk_norm = has_qk_norm(layer) ? rms_norm : nullptr});
    return x + mixture_or_mlp(layer, rms_norm(layer["post_attention_norm"], x),
                              {.scoring = op::Route::sigmoid, .renormalize = false});
  }

  void map_folder(FolderView& folder) const override {
    if (names_class(folder, "SolarOpen"))
      folder.assume({{"partial_rotary_factor", 1.0}, {"first_k_dense_replace", 0}, {"rope_theta", 1e6}});
    folder.assume({{"partial_rotary_factor", 0.5},
                   {"first_k_dense_replace", 1},
                   {"tie_word_embeddings", false},
                   {"attention_out_bias", false}});
    assume_sigmoid_router(folder);
    folder.drop({"visual"});
    drop_draft_layers(folder);
    folder.rename({{"post_attention_layernorm", "post_attention_norm"}});
    map_standard(folder);
    folder.copy({{"inferrel.qk_norm", "use_qk_norm"}});
  }
};

REGISTER_ARCHITECTURE(Glm4Moe,
                      {.name = "glm4moe",
                       .hf = {"Glm4MoeForCausalLM", "Glm4vMoeForConditionalGeneration", "SolarOpenForCausalLM"}});

}  // namespace
}  // namespace inferrel

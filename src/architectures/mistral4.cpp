// Mistral Small 4's text model: DeepSeek V3 with a softmax router, and queries that sharpen in long texts.

#include "architectures/core/latent_mapping.h"
#include "architectures/deepseek2.h"

namespace inferrel {
namespace {

class Mistral4 : public DeepSeek2 {
  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false},
                   {"norm_topk_prob", true},
                   {"first_k_dense_replace", 0},
                   {"scoring_func", "softmax"}});
    folder.require("n_group", int64_t{1});
    folder.drop({"vision_tower", "multi_modal_projector"});
    split_latent_expansion(folder, map_latent(folder));
    folder.copy({{"attention.temperature_scale", "rope_parameters.llama_4_scaling_beta"},
                 {"attention.temperature_length", "rope_parameters.original_max_position_embeddings"}});
  }
};

REGISTER_ARCHITECTURE(Mistral4, {.name = "mistral4",
                                 .hf = {"Mistral4ForCausalLM", "Mistral3ForConditionalGeneration"},
                                 .hf_setting = "text_config.model_type",
                                 .hf_value = "mistral4"});

}  // namespace
}  // namespace inferrel

// The text model of Mistral Small 3.1 and Ministral 3: Llama, with queries that may grow past the original context.

#include "architectures/llama.h"

namespace inferrel {
namespace {

Value sharpened_attention(const Scope& layer, Value x) {
  const op::Attention core = attention_core(layer);
  Projections projections = positioned(layer, project(layer, x, core), core, {.rope = RopePairs::neighbours});
  const int64_t original = layer.integer("rope.scaling.original_context_length", layer.size("context_length"));
  projections.queries = sharpened_by_position(layer, projections.queries, {.length = original});
  return linear(layer["attn_output"], attend(layer, core, projections), x.width());
}

class Mistral3 : public Llama {
  Value block(const Scope& layer, Value x) const override {
    x += sharpened_attention(layer, rms_norm(layer["attn_norm"], x));
    return x + mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x));
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    const bool is_wrapped = config.contains("text_config.hidden_size");
    folder.assume({{"tie_word_embeddings", is_wrapped}});
    folder.drop({"vision_tower", "multi_modal_projector"});
    Llama::map_folder(folder);
    // It must be stated, since these classes have different defaults.
    folder.set("rope.freq_base", config.number("rope_theta"));
    for (const std::string prefix : {"rope_scaling.", "rope_parameters."}) {
      folder.copy({{"attention.temperature_scale", prefix + "llama_4_scaling_beta"},
                   {"rope.scaling.original_context_length", prefix + "original_max_position_embeddings"}});
      if (config.number(prefix + "mscale", 0) != 0)
        folder.copy({{"rope.scaling.yarn_log_multiplier", prefix + "mscale_all_dim"}});
    }
  }
};

REGISTER_ARCHITECTURE(Mistral3,
                      {.name = "mistral3", .hf = {"Ministral3ForCausalLM", "Mistral3ForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

// The text model of Qwen3-VL with experts, and of Qwen3-Omni. Text stands at the same place on all three axes of
// their RoPE, which leaves Qwen3 with experts.

#include <algorithm>

#include "architectures/qwen3moe.h"

namespace inferrel {
namespace {

/// Omni's text model is its "thinker".
void adopt_thinker(FolderView& folder) {
  constexpr std::string_view kNested = "thinker_config.text_config.";
  for (const Metadata config = folder.config(); const auto& [key, value] : config.entries()) {
    if (key.starts_with(kNested)) folder.alias({{key.substr(kNested.size()), key}});
  }
  folder.alias({{"vision_config.deepstack_visual_indexes", "thinker_config.vision_config.deepstack_visual_indexes"}});
  folder.drop({"^talker", "^code2wav", "audio_tower"});
  folder.rename({{"^thinker", ""}});
}

/// The published stacks are [expert, input, output], unlike those of `transformers`. Either may be square, but not
/// both.
bool has_inputs_first(FolderView& folder) {
  return std::ranges::any_of(folder.tensors(), [&](const auto& entry) {
    const auto& [name, stack] = entry;
    if (name.ends_with(".experts.gate_up_proj")) return stack.width() != folder.size("hidden_size");
    return name.ends_with(".experts.down_proj") && stack.width() != folder.size("moe_intermediate_size");
  });
}

class Qwen3VlMoe : public Qwen3Moe {
  void map_folder(FolderView& folder) const override {
    adopt_thinker(folder);
    folder.drop({"visual"});
    folder.assume({{"norm_topk_prob", true},
                   {"rope_theta", 5e5},
                   {"rope_scaling.mrope_section", Metadata::Integers{24, 20, 20}}});
    if (has_inputs_first(folder)) folder.transform({"experts.gate_up_proj", "experts.down_proj"}, transpose);
    Qwen3Moe::map_folder(folder);
    // llama.cpp needs it to read images with the converted file.
    folder.set("n_deepstack_layers", std::ssize(folder.config().integers("vision_config.deepstack_visual_indexes")));
  }
};

REGISTER_ARCHITECTURE(Qwen3VlMoe,
                      {.name = "qwen3vlmoe",
                       .hf = {"Qwen3VLMoeForConditionalGeneration", "Qwen3OmniMoeForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

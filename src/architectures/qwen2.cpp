#include "architectures/qwen2.h"

namespace inferrel {

void map_qwen_window(FolderView& folder) {
  folder.assume({{"use_sliding_window", false}});
  if (!folder.config().flag("use_sliding_window")) return;
  Metadata::Integers slides;
  for (int64_t layer = 0; layer < std::min(folder.size("num_hidden_layers"), kMostLayers); ++layer) {
    slides.push_back(layer >= folder.config().integer("max_window_layers", 28));
  }
  folder.set("attention.sliding_window_pattern", slides);
}

Value Qwen2::block(const Scope& layer, Value x) const {
  x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
  return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
}

void Qwen2::map_folder(FolderView& folder) const {
  // The multimodal folders state only what differs from the class's defaults.
  folder.assume({{"hidden_size", 4096},
                 {"intermediate_size", 22016},
                 {"num_hidden_layers", 32},
                 {"num_attention_heads", 32},
                 {"max_position_embeddings", 32768},
                 {"rms_norm_eps", 1e-6},
                 {"tie_word_embeddings", false},
                 {"attention_bias", true},
                 {"attention_out_bias", false}});
  folder.drop({"audio_tower", "vision_tower", "visual", "multi_modal_projector"});
  folder.rename({{"pre_attention_layernorm", "attn_norm"}, {"pre_mlp_layernorm", "ffn_norm"}});  // KORMo's names
  map_qwen_window(folder);
  map_standard(folder);
}

REGISTER_ARCHITECTURE(Qwen2, {.name = "qwen2",
                              .hf = {"Qwen2ForCausalLM", "KORMoForCausalLM", "Qwen2AudioForConditionalGeneration",
                                     "AudioFlamingo3ForConditionalGeneration", "DotsOCRForCausalLM"}});

}  // namespace inferrel

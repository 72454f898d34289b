#include "architectures/gemma3.h"

namespace inferrel {

Value Gemma3::block(const Scope& layer, Value x) const {
  const AttentionOptions options{.rope = RopePairs::halves,
                                 .qk_norm = rms_norm,
                                 .causal = is_causal(),
                                 .window_period = 6,
                                 .window_rope_base = 10000};
  return sandwich_block(layer, x, options, /*depth_of_27b=*/62);
}

void Gemma3::map_folder(FolderView& folder) const {
  // The multimodal folders state only what differs from the class's defaults.
  folder.assume({{"vocab_size", 262208},
                 {"hidden_size", 2304},
                 {"intermediate_size", 9216},
                 {"num_hidden_layers", 26},
                 {"num_attention_heads", 8},
                 {"num_key_value_heads", 4},
                 {"head_dim", 256},
                 {"rms_norm_eps", 1e-6},
                 {"max_position_embeddings", 131072},
                 {"sliding_window", 4096},
                 {"rope_theta", 1e6}});
  folder.require("use_bidirectional_attention", !is_causal());
  folder.drop({"vision_tower", "multi_modal_projector"});
  map_sandwich(folder);
  map_two_bases(folder);
  folder.set("attention.scale", 1 / std::sqrt(folder.config().number("query_pre_attn_scalar", 256)));
  add_one_to_norms(folder);
}

REGISTER_ARCHITECTURE(Gemma3, {.name = "gemma3", .hf = {"Gemma3ForCausalLM", "Gemma3ForConditionalGeneration"}});

}  // namespace inferrel

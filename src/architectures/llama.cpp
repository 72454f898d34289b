// Llama, and Mistral with its sliding window and its experts.

#include "architectures/llama.h"

#include "architectures/core/expert_mapping.h"

namespace inferrel {

Value llama_block(const Scope& layer, Value x, const AttentionOptions& options) {
  x += attention(layer, rms_norm(layer["attn_norm"], x), options);
  const auto feed_forward = layer.integer("expert_count", 0) > 0 ? experts : gated_mlp;
  return x + feed_forward(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
}

Value Llama::block(const Scope& layer, Value x) const { return llama_block(layer, x, {.rope = RopePairs::neighbours}); }

void Llama::map_folder(FolderView& folder) const {
  folder.assume({{"tie_word_embeddings", false}});
  rename_numbered_experts(folder);
  map_standard(folder);
  // These classes turn whole heads, whatever the setting says.
  folder.require("partial_rotary_factor", 1.0);
  pair_rope_neighbours(folder);
}

REGISTER_ARCHITECTURE(Llama,
                      {.name = "llama",
                       .hf = {"LlamaForCausalLM", "LLaMAForCausalLM", "MistralForCausalLM", "MixtralForCausalLM"}});

}  // namespace inferrel

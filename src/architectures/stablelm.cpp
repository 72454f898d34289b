// StableLM: Llama with layer norms and RoPE on part of each head. The largest runs attention and the MLP side by side.

#include "architectures/core/decoder.h"
#include "base/error.h"

namespace inferrel {
namespace {

/// A folder has a tensor for each head's norm: `q_layernorm.norms.N.weight`.
void stack_head_norms(Checkpoint::Tensors& tensors) {
  constexpr std::string_view kFirst = ".norms.0.weight";
  std::vector<std::string> norms;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(kFirst)) norms.push_back(name.substr(0, name.size() - kFirst.size()));
  }
  for (const std::string& norm : norms) {
    std::vector<Tensor> heads;
    while (auto entry = tensors.extract(str("{}.norms.{}.weight", norm, heads.size()))) heads.push_back(entry.mapped());
    tensors[norm + ".weight"] = stack(std::move(heads));
  }
}

class StableLm : public LayerNormDecoder {
  Value block(const Scope& layer, Value x) const override {
    const Value normed = layer_norm(layer["attn_norm"], x);
    x += attention(layer, normed,
                   {.rope = RopePairs::halves, .qk_norm = has_qk_norm(layer) ? layer_norm_by_head : nullptr});
    // llama.cpp's converter sets the flag for folders that do not mention it, so only a missing norm confirms it.
    const bool parallel = layer.flag("use_parallel_residual", true) && !layer["ffn_norm"].has();
    return x + gated_mlp(layer, parallel ? normed : layer_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.alias({{"layer_norm_eps", "norm_eps"}, {"partial_rotary_factor", "rope_pct"}});
    folder.assume({{"tie_word_embeddings", false}, {"partial_rotary_factor", 0.25}, {"layer_norm_eps", 1e-5}});
    folder.set("use_parallel_residual", config.flag("use_parallel_residual", false));
    folder.copy({{"inferrel.qk_norm", "qk_layernorm"}});
    folder.drop({"vision_tower", "mm_projector"});
    stack_head_norms(folder.tensors());
    folder.rename({{"q_layernorm", "q_norm"}, {"k_layernorm", "k_norm"}});
    map_standard(folder);
    if (config.contains("use_qkv_bias"))
      folder.expect_biases({"attn_q", "attn_k", "attn_v"}, config.flag("use_qkv_bias"));
    folder.expect_biases({"attn_norm", "ffn_norm", "output_norm"}, true);
  }
};

REGISTER_ARCHITECTURE(StableLm,
                      {.name = "stablelm",
                       .hf = {"StableLmForCausalLM", "StableLMEpochForCausalLM", "LlavaStableLMEpochForCausalLM"}});

}  // namespace
}  // namespace inferrel

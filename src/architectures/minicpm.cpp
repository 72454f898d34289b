// MiniCPM: Llama, or its experts, with constant factors on embeddings, branches and logits.

#include <cmath>

#include "architectures/llama.h"

namespace inferrel {
namespace {

// The first GGUF files state none of the factors. These are those of the models of that time.
constexpr double kEmbeddingScale = 12;
constexpr double kDepthScale = 1.4;
constexpr double kBaseWidth = 256;

class MiniCpm : public Llama {
  Value embedding(const Scope& model, Value tokens) const override {
    return scaled_embedding(model, token_embedding(model, tokens), kEmbeddingScale);
  }

  Value block(const Scope& layer, Value x) const override {
    const double share = kDepthScale / std::sqrt(layer.size("block_count"));
    x +=
        scaled_branch(layer, attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::neighbours}), share);
    return x + scaled_branch(layer, mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x)), share);
  }

  Value logits(const Scope& model, Value x) const override {
    return Decoder::logits(model, x) * (1 / logit_scale(model, static_cast<double>(x.width()) / kBaseWidth));
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.assume({{"tie_word_embeddings", true}});
    Llama::map_folder(folder);
    if (folder.tensors().contains("rope_factors_long.weight")) folder.set("rope.scaling.type", "longrope");
    folder.set("embedding_scale", config.number("scale_emb"));
    folder.set("residual_scale", config.number("scale_depth") / std::sqrt(folder.size("num_hidden_layers")));
    folder.set("logit_scale", config.number("hidden_size") / static_cast<double>(folder.size("dim_model_base")));
  }
};

REGISTER_ARCHITECTURE(MiniCpm, {.name = "minicpm", .hf = {"MiniCPMForCausalLM"}});

}  // namespace
}  // namespace inferrel

// MiniCPM3: latent attention, and constant factors on embeddings, branches and logits. GGUF files state none of those.

#include <cmath>

#include "architectures/core/decoder.h"
#include "architectures/core/latent_mapping.h"

namespace inferrel {
namespace {

class MiniCpm3 : public Decoder {
  Value embedding(const Scope& model, Value tokens) const override {
    return scaled_embedding(model, token_embedding(model, tokens), 12);
  }

  Value block(const Scope& layer, Value x) const override {
    const double share = layer.number("depth_scale", 1.4) / std::sqrt(layer.size("block_count"));
    x += latent_attention(layer, rms_norm(layer["attn_norm"], x), RopePairs::halves) * share;
    return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu) * share;
  }

  Value logits(const Scope& model, Value x) const override {
    return Decoder::logits(model, x) * (model.number("base_width", 256) / static_cast<double>(x.width()));
  }

  void map_folder(FolderView& folder) const override {
    map_latent(folder);
    folder.copy({{"inferrel.embedding_scale", "scale_emb"},
                 {"inferrel.depth_scale", "scale_depth"},
                 {"inferrel.base_width", "dim_model_base"}});
  }
};

REGISTER_ARCHITECTURE(MiniCpm3, {.name = "minicpm3", .hf = {"MiniCPM3ForCausalLM"}});

}  // namespace
}  // namespace inferrel

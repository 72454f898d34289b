#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// Cohere's models: attention and a gated MLP side by side after one layer norm, and scaled logits.
class Cohere : public LayerNormDecoder {
 protected:
  virtual AttentionOptions attention_options(const Scope& layer) const = 0;

  Value block(const Scope& layer, Value x) const override {
    const Value normed = layer_norm(layer["attn_norm"], x);
    return x + attention(layer, normed, attention_options(layer)) + gated_mlp(layer, normed, Activation::silu);
  }

  Value logits(const Scope& model, Value x) const override {
    return LayerNormDecoder::logits(model, x) * logit_scale(model);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"logit_scale", 0.0625}, {"layer_norm_eps", 1e-5}});
    folder.copy({{"logit_scale", "logit_scale"}});
    map_standard(folder);
  }
};

}  // namespace inferrel

#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// Granite: Llama with constant factors on its embeddings, scores, branches and logits.
class Granite : public Decoder {
 protected:
  virtual Value feed_forward(const Scope& layer, Value x) const { return gated_mlp(layer, x, Activation::silu); }

  virtual Value mixer(const Scope& layer, Value x) const {
    // GGUF borrows this key to say whether there is RoPE at all.
    if (!layer.flag("rope.scaling.finetuned", true)) return attention(layer, x);
    return attention(layer, x, {.rope = RopePairs::neighbours});
  }

  Value embedding(const Scope& model, Value tokens) const override {
    return scaled_embedding(model, token_embedding(model, tokens));
  }

  Value block(const Scope& layer, Value x) const override {
    x += scaled_branch(layer, mixer(layer, rms_norm(layer["attn_norm"], x)));
    return x + scaled_branch(layer, feed_forward(layer, rms_norm(layer["ffn_norm"], x)));
  }

  Value logits(const Scope& model, Value x) const override {
    return Decoder::logits(model, x) * (1 / logit_scale(model));
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"attention_multiplier", 1.0}, {"logits_scaling", 1.0}});
    map_standard(folder);
    folder.copy({{"embedding_scale", "embedding_multiplier"},
                 {"attention.scale", "attention_multiplier"},
                 {"residual_scale", "residual_multiplier"},
                 {"logit_scale", "logits_scaling"}});
    pair_rope_neighbours(folder);
  }
};

}  // namespace inferrel

#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// Qwen3 with experts in place of its MLP, in some layers or all.
class Qwen3Moe : public Decoder {
 protected:
  virtual Value routed(const Scope& layer, Value x) const { return mixture(layer, x); }

  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves, .qk_norm = rms_norm});
    const Value normed = rms_norm(layer["ffn_norm"], x);
    return x + (layer["ffn_gate"].has() ? gated_mlp(layer, normed, Activation::silu) : routed(layer, normed));
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"use_sliding_window", false}, {"norm_topk_prob", false}});
    map_standard(folder);
  }
};

}  // namespace inferrel

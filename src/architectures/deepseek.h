#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// DeepSeekMoE: Llama with many small experts beside a shared one, after a few dense layers.
class DeepSeek : public Decoder {
 protected:
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::neighbours});
    return x + mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x), {.renormalize = false});
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"first_k_dense_replace", 0}});
    map_standard(folder);
    pair_rope_neighbours(folder);
  }
};

}  // namespace inferrel

#pragma once

#include <cmath>

#include "architectures/core/decoder.h"

namespace inferrel {

/// What every Gemma has: embeddings scaled by the root of their width, and logits that may be capped.
class GemmaFamily : public Decoder {
 protected:
  Value embedding(const Scope& model, Value tokens) const override {
    return token_embedding(model, tokens) * std::sqrt(model.size("embedding_length"));
  }

  Value logits(const Scope& model, Value x) const override { return soft_capped(model, Decoder::logits(model, x)); }

  /// The block of Gemma 2 and 3, with norms on both sides of each branch. GGUF files do not state the scale of scores,
  /// and the 27B model, known by its depth, has another than the rest.
  static Value sandwich_block(const Scope& layer, Value x, AttentionOptions options, int64_t depth_of_27b) {
    if (layer.size("block_count") == depth_of_27b)
      options.scale = 1 / std::sqrt(x.width() / layer.size("attention.head_count"));
    x += rms_norm(layer["post_attention_norm"], attention(layer, rms_norm(layer["attn_norm"], x), options));
    return x +
           rms_norm(layer["post_ffw_norm"], gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::gelu_tanh));
  }

  /// `map_standard` for Gemma 2 and later.
  static void map_sandwich(FolderView& folder) {
    folder.alias({{"hidden_act", "hidden_activation"}});
    folder.rename({{"post_attention_layernorm", "post_attention_norm"},
                   {"pre_feedforward_layernorm", "ffn_norm"},
                   {"post_feedforward_layernorm", "post_ffw_norm"}});
    map_standard(folder);
    folder.copy({{"final_logit_softcapping", "final_logit_softcapping"}});
  }

  /// Up to Gemma 3, norms store their weight less one.
  static void add_one_to_norms(FolderView& folder) {
    folder.transform(
        {"attn_norm", "attn_q_norm", "attn_k_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm", "output_norm"},
        plus_one);
  }
};

}  // namespace inferrel

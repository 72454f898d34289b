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

  /// RoPE's settings for full layers, and the base of the sliding ones. Comes after `map_sandwich`.
  static void map_two_bases(FolderView& folder) {
    folder.require("rope_parameters.sliding_attention.rope_type", "default");
    map_rope(folder, "rope_parameters.full_attention.");
    folder.copy({{"rope.freq_base_swa", "rope_local_base_freq"},
                 {"rope.freq_base_swa", "rope_parameters.sliding_attention.rope_theta"}});
  }

  /// What Gemma 3n and 4 share: towers, an embedding for each layer, and shared keys. Comes before `map_sandwich`.
  static void map_layer_embeddings(FolderView& folder) {
    folder.drop({"vision_tower", "vision_embedder", "audio_tower", "embed_vision", "embed_audio"});
    folder.rename({{"embed_tokens_per_layer", "per_layer_token_embd"},
                   {"per_layer_model_projection", "per_layer_model_proj"},
                   {"per_layer_projection_norm", "per_layer_proj_norm"},
                   {"per_layer_input_gate", "inp_gate"},
                   {"per_layer_projection", "proj"},
                   {"post_per_layer_input_norm", "post_norm"}});
    folder.copy({{"attention.shared_kv_layers", "num_kv_shared_layers"},
                 {"embedding_length_per_layer_input", "hidden_size_per_layer_input"}});
  }

  /// Up to Gemma 3, norms store their weight less one.
  static void add_one_to_norms(FolderView& folder) {
    folder.transform(
        {"attn_norm", "attn_q_norm", "attn_k_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm", "output_norm"},
        plus_one);
  }
};

}  // namespace inferrel

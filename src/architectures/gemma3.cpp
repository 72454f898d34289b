// Gemma 3's text model: norms on both sides of each branch, and five sliding layers to each full one.

#include <cmath>

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Gemma3 : public Decoder {
  Value embedding(const Scope& model, Value tokens) const override {
    return token_embedding(model, tokens) * std::sqrt(model.size("embedding_length"));
  }

  Value block(const Scope& layer, Value x) const override {
    AttentionOptions options{
        .rope = RopePairs::halves, .qk_norm = rms_norm, .window_period = 6, .window_rope_base = 10000};
    // GGUF files do not state the scale, and the 27B model, known by its depth, has another than the rest.
    if (layer.size("block_count") == 62) options.scale = 1 / std::sqrt(x.width() / layer.size("attention.head_count"));
    x += rms_norm(layer["post_attention_norm"], attention(layer, rms_norm(layer["attn_norm"], x), options));
    return x +
           rms_norm(layer["post_ffw_norm"], gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::gelu_tanh));
  }

  Value logits(const Scope& model, Value x) const override { return soft_capped(model, Decoder::logits(model, x)); }

  void map_folder(FolderView& folder) const override {
    // The multimodal folders state only what differs from the class's defaults.
    folder.assume({{"vocab_size", 262208},
                   {"hidden_size", 2304},
                   {"intermediate_size", 9216},
                   {"num_hidden_layers", 26},
                   {"num_attention_heads", 8},
                   {"num_key_value_heads", 4},
                   {"head_dim", 256},
                   {"rms_norm_eps", 1e-6},
                   {"max_position_embeddings", 131072},
                   {"sliding_window", 4096},
                   {"rope_theta", 1e6}});
    folder.require("use_bidirectional_attention", false);
    folder.require("rope_parameters.sliding_attention.rope_type", "default");
    folder.alias({{"hidden_act", "hidden_activation"}});
    folder.drop({"vision_tower", "multi_modal_projector"});
    folder.rename({{"post_attention_layernorm", "post_attention_norm"},
                   {"pre_feedforward_layernorm", "ffn_norm"},
                   {"post_feedforward_layernorm", "post_ffw_norm"}});
    map_standard(folder);
    map_rope(folder, "rope_parameters.full_attention.");
    folder.copy({{"rope.freq_base_swa", "rope_local_base_freq"},
                 {"rope.freq_base_swa", "rope_parameters.sliding_attention.rope_theta"},
                 {"final_logit_softcapping", "final_logit_softcapping"}});
    folder.set("attention.scale", 1 / std::sqrt(folder.config().number("query_pre_attn_scalar", 256)));
    folder.transform(
        {"attn_norm", "attn_q_norm", "attn_k_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm", "output_norm"},
        plus_one);
  }
};

REGISTER_ARCHITECTURE(Gemma3, {.name = "gemma3", .hf = {"Gemma3ForCausalLM", "Gemma3ForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

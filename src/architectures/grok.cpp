// Grok-1: experts, capped scores, and norms on both sides of each branch. Early GGUF files state none of its factors.

#include <cmath>
#include <numbers>

#include "architectures/core/decoder.h"
#include "base/error.h"

namespace inferrel {
namespace {

class Grok : public Decoder {
  Value embedding(const Scope& model, Value tokens) const override {
    // Grok 2 scales its scores by position after the cap, which attention has no way to do.
    if (model.has_setting("attention.temperature_length"))
      fail("the setting attention.temperature_length, which Grok 2 has, is not supported; use Grok-1");
    return scaled_embedding(model, token_embedding(model, tokens), std::sqrt(6144));
  }

  Value block(const Scope& layer, Value x) const override {
    op::Attention core = attention_core(layer, {.scale = layer.number("attention.output_scale", 1 / std::sqrt(128))});
    core.soft_cap = static_cast<float>(layer.number("attn_logit_softcapping", 30));
    const Projections projections = project(layer, rms_norm(layer["attn_norm"], x), core);
    const Value mixed = attend(layer, core, positioned(layer, projections, core, {.rope = RopePairs::halves}));
    x += rms_norm(layer["attn_output_norm"], linear(layer["attn_output"], mixed, x.width()));
    const Value fed =
        mixture(layer, rms_norm(layer["ffn_norm"], x), {.activation = Activation::gelu_tanh, .renormalize = false});
    return x + rms_norm(layer["layer_output_norm"], fed);
  }

  Value logits(const Scope& model, Value x) const override {
    return soft_capped(model, Decoder::logits(model, x) * logit_scale(model, std::numbers::inv_sqrt3));
  }

  void map_folder(FolderView& folder) const override {
    folder.rename({{"^transformer", ""},
                   {"^in_out_embed", "token_embd"},
                   {"^rms_norm", "output_norm"},
                   {"^decoder_layer", "blk"},
                   {"multi_head_attention.query", "attn_q"},
                   {"multi_head_attention.key", "attn_k"},
                   {"multi_head_attention.value", "attn_v"},
                   {"multi_head_attention.linear", "attn_output"},
                   {"rms_norm", "attn_norm"},
                   {"rms_norm_1", "attn_output_norm"},
                   {"rms_norm_2", "ffn_norm"},
                   {"rms_norm_3", "layer_output_norm"},
                   {"router", "ffn_gate_inp"},
                   {"moe", "mlp.experts"},
                   {"linear", "gate_proj"},
                   {"linear_v", "up_proj"},
                   {"linear_1", "down_proj"}});
    map_standard(folder);
    folder.copy({{"embedding_scale", "embedding_multiplier_scale"},
                 {"logit_scale", "output_multiplier_scale"},
                 {"attention.output_scale", "attn_output_multiplier"},
                 {"attention.temperature_length", "attn_temperature_len"},
                 {"attn_logit_softcapping", "attn_logit_softcapping"},
                 {"final_logit_softcapping", "final_logit_softcapping"}});
  }
};

REGISTER_ARCHITECTURE(Grok, {.name = "grok", .hf = {"GrokForCausalLM"}});

}  // namespace
}  // namespace inferrel

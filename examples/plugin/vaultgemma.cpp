// VaultGemma as a plugin. docs/adding-an-architecture.md goes through this file.

#include <cmath>

#include "architectures/core/plugin.h"

namespace {

using namespace inferrel;

/// The graph could do this with `activate`; it stands here to show an operation of a plugin's own.
Value soft_capped(Value x, float cap) {
  const auto each_row = [cap](std::span<const std::span<const float>> inputs, std::span<float> out) {
    for (size_t i = 0; i < out.size(); ++i) out[i] = cap * std::tanh(inputs[0][i] / cap);
  };
  return cap == 0 ? x : custom({each_row}, {&x, 1}, x.width());
}

class VaultGemma : public Decoder {
  Value embedding(const Scope& model, Value tokens) const override {
    return token_embedding(model, tokens) * std::sqrt(model.size("embedding_length"));
  }

  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves, .window_period = 2});
    return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::gelu_tanh);
  }

  Value logits(const Scope& model, Value x) const override {
    return soft_capped(Decoder::logits(model, x), static_cast<float>(model.number("logit_cap", 0)));
  }

  void map_folder(FolderView& folder) const override {
    folder.alias({{"hidden_act", "hidden_activation"}});
    folder.rename({{"pre_feedforward_layernorm", "ffn_norm"}});
    map_standard(folder);
    folder.copy({{"attn_logit_softcapping", "attn_logit_softcapping"}, {"logit_cap", "final_logit_softcapping"}});
    folder.set("attention.scale", 1 / std::sqrt(folder.config().number("query_pre_attn_scalar")));
    folder.transform({"attn_norm", "ffn_norm", "output_norm"}, plus_one);
  }
};

}  // namespace

INFERREL_PLUGIN(registry) { registry.add<VaultGemma>({.name = "vaultgemma", .hf = {"VaultGemmaForCausalLM"}}); }

// Falcon-H1: attention and Mamba 2 side by side in every layer.

#include <algorithm>
#include <array>

#include "architectures/core/decoder.h"
#include "architectures/core/state_space_mapping.h"
#include "base/error.h"
#include "layers/state_space.h"
#include "loading/scaled_rows.h"

namespace inferrel {
namespace {

Metadata::Numbers multipliers(const Metadata& config, std::string_view key, size_t count) {
  const Metadata::Numbers values = config.contains(key) ? config.numbers(key) : Metadata::Numbers(count, 1);
  if (values.size() != count) fail("the model's setting {} must have {} numbers; correct it", key, count);
  return values;
}

/// The model multiplies many values by constants, which GGUF keeps in the weights.
void fold_multipliers(FolderView& folder) {
  const Metadata& config = folder.config();
  const auto factor = [&](std::string_view name) { return config.number(str("{}_multiplier", name), 1); };
  const auto fold = [&](FolderView::Modules modules, double by) {
    if (by != 1)
      folder.transform(modules, [=](const Tensor& matrix) { return scale_rows(matrix, [=](int64_t) { return by; }); });
  };
  const Metadata::Numbers of_mlp = multipliers(config, "mlp_multipliers", 2);
  fold({"ffn_gate"}, of_mlp[0]);
  fold({"ffn_down"}, of_mlp[1]);
  fold({"attn_q", "attn_v"}, factor("attention_in"));
  fold({"attn_k"}, factor("attention_in") * factor("key"));
  fold({"attn_output"}, factor("attention_out"));
  fold({"ssm_out"}, factor("ssm_out"));
  fold({"token_embd"}, factor("embedding"));
  // The last norm takes the head's factor, so that a tied head can stay tied.
  folder.transform({"output_norm"}, [](const Tensor& weight) { return convert(weight, TensorType::f32); });
  fold({"output_norm"}, factor("lm_head") / (folder.tensors().contains("output.weight") ? 1 : factor("embedding")));

  // The gate, x, B, C and the step have a factor each.
  const int64_t width = folder.size("mamba_d_ssm");
  const int64_t depth = folder.size("mamba_n_groups") * folder.size("mamba_d_state");
  const std::array ends{width, 2 * width, 2 * width + depth, 2 * width + 2 * depth};
  const auto of_row = [ends, parts = multipliers(config, "ssm_multipliers", 5), all = factor("ssm_in")](int64_t row) {
    return all * parts[std::ranges::upper_bound(ends, row) - ends.begin()];
  };
  folder.transform({"ssm_in"}, [&](const Tensor& matrix) { return scale_rows(matrix, of_row); });
}

class FalconH1 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const Value normed = rms_norm(layer["attn_norm"], x);
    x += attention(layer, normed, {.rope = RopePairs::halves});
    x += state_space_by_head(layer, normed, layer.flag("ssm.has_norm", layer["ssm_norm"].has()));
    const Value weighted = bare_rms_norm(layer, x) * layer["ffn_norm"].floats({x.width()}, "");
    return x + gated_mlp(layer, weighted, Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"mamba_norm_before_gate", true}});
    folder.require("hidden_act", "silu");
    if (folder.config().flag("mamba_rms_norm", false)) folder.require("mamba_norm_before_gate", false);
    for (const char* key : {"attention_bias", "mlp_bias", "mamba_proj_bias", "projectors_bias"})
      folder.require(key, false);
    folder.rename(
        {{"feed_forward", "mlp"}, {"pre_ff_layernorm.weight", "ffn_norm"}, {"final_layernorm", "output_norm"}});
    map_state_space_heads(folder, "mamba");
    map_standard(folder);
    folder.copy({{"inferrel.ssm.has_norm", "mamba_rms_norm"}});
    fold_multipliers(folder);
  }
};

REGISTER_ARCHITECTURE(FalconH1, {.name = "falcon-h1", .hf = {"FalconH1ForCausalLM"}});

}  // namespace
}  // namespace inferrel

// GLM-4 since April 2025: norms on both sides of each branch, and RoPE on part of each head.

#include "architectures/core/decoder.h"
#include "base/error.h"

namespace inferrel {
namespace {

/// Reorders the `turned` leading rows of each head's queries and keys from RopePairs::neighbours to RopePairs::halves.
void pair_rope_halves(FolderView& folder, int64_t turned) {
  const int64_t width = head_width(folder);
  const auto source = [=, pairs = turned / 2](int64_t row) {
    const int64_t place = row % width;
    return place < 2 * pairs ? row - place + place % pairs * 2 + place / pairs : row;
  };
  folder.transform({"attn_q", "attn_k"}, [&](const Tensor& tensor) {
    // A tensor of another shape is left for the contract to report.
    return tensor.shape.empty() || tensor.shape[0] % width != 0 ? tensor : reorder_outputs(tensor, source);
  });
}

class Glm4 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    // The vision models have several position axes, and GGUF pairs those by halves.
    const RopePairs pairs = layer.has_setting("rope.dimension_sections") ? RopePairs::halves : RopePairs::neighbours;
    x += rms_norm(layer["post_attention_norm"], attention(layer, rms_norm(layer["attn_norm"], x), {.rope = pairs}));
    return x + rms_norm(layer["post_ffw_norm"], gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu));
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.assume({{"tie_word_embeddings", false}, {"attention_out_bias", false}});
    if (config.string("model_type", "") == "glm4") folder.assume({{"partial_rotary_factor", 0.5}, {"head_dim", 128}});
    folder.drop({"visual"});
    if (config.integer("num_nextn_predict_layers", 0) > 0)
      folder.drop({str("layers.{}", folder.size("num_hidden_layers"))});
    folder.rename({{"post_self_attn_layernorm", "post_attention_norm"}, {"post_mlp_layernorm", "post_ffw_norm"}});
    map_standard(folder);
    if (const Metadata& keys = folder.checkpoint().metadata; keys.contains("glm4.rope.dimension_sections")) {
      pair_rope_halves(folder, keys.integer("glm4.rope.dimension_count", head_width(folder)));
    }
  }
};

REGISTER_ARCHITECTURE(Glm4,
                      {.name = "glm4",
                       .hf = {"Glm4ForCausalLM", "Glm4vForConditionalGeneration", "GlmOcrForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

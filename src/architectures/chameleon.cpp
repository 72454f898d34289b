// Chameleon's text model: Llama with a layer norm on each head, and a vocabulary that also holds pieces of images.

#include <algorithm>
#include <limits>

#include "architectures/llama.h"
#include "base/error.h"

namespace inferrel {
namespace {

Value head_norm(const Scope& scope, Value x, int64_t head_width) {
  const Shape shape{x.width() / head_width, head_width};
  x = normalize(x, {NormKind::layer, head_width, 1e-5F}) * scope.floats(shape);
  return scope.has("bias") ? x + scope.bias(shape) : x;
}

void map_image_tokens(FolderView& folder) {
  Metadata::Integers ids;
  for (const auto& [key, value] : folder.config().entries()) {
    if (key.starts_with("vocabulary_map.IMGIMG")) ids.push_back(folder.size(key));
  }
  if (ids.empty()) return;
  const auto [first, last] = std::ranges::minmax(ids);
  if (last - first + 1 != std::ssize(ids))
    fail("the image tokens of vocabulary_map are not one run; check config.json");
  folder.set("inferrel.image_tokens.first", first);
  folder.set("inferrel.image_tokens.count", std::ssize(ids));
}

class Chameleon : public Llama {
  Value block(const Scope& layer, Value x) const override {
    const AttentionOptions options{.rope = RopePairs::neighbours, .qk_norm = head_norm};
    if (!layer.flag("swin_norm", false)) return llama_block(layer, x, options);
    x += rms_norm(layer["attn_norm"], attention(layer, x, options));
    return x + rms_norm(layer["ffn_norm"], gated_mlp(layer, x, Activation::silu));
  }

  /// The released model is not to draw images, so their tokens are ruled out.
  Value logits(const Scope& model, Value x) const override {
    x = Decoder::logits(model, x);
    const int64_t first = model.size("image_tokens.first", 4);
    const int64_t count = model.size("image_tokens.count", 8192);
    if (first + count > x.width()) fail("the image tokens pass the end of the vocabulary; check the model's settings");
    Floats mask(x.width());
    std::fill_n(mask.begin() + first, count, std::numeric_limits<float>::lowest());
    return x + std::move(mask);
  }

  void map_folder(FolderView& folder) const override {
    folder.drop({"vqmodel"});
    Llama::map_folder(folder);
    folder.copy({{"swin_norm", "swin_norm"}});
    map_image_tokens(folder);
    // The norms' columns follow the queries and keys into neighbouring pairs.
    folder.transform({"attn_q_norm", "attn_k_norm"}, [](const Tensor& tensor) {
      const int64_t half = tensor.width() / 2;
      return map_columns(tensor, tensor.width(), [=](int64_t column) { return column / 2 + column % 2 * half; });
    });
  }
};

REGISTER_ARCHITECTURE(Chameleon,
                      {.name = "chameleon", .hf = {"ChameleonForConditionalGeneration", "ChameleonForCausalLM"}});

}  // namespace
}  // namespace inferrel

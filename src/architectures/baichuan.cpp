// Baichuan 1 and 2: Llama, with ALiBi in place of RoPE in the 13B models.

#include <cmath>
#include <numeric>

#include "architectures/llama.h"

namespace inferrel {
namespace {

// No setting tells the models apart, so their sizes do.
constexpr int64_t kLayersOf13B = 40;
constexpr int64_t kVocabularyOfSecond = 125696;

Tensor with_unit_rows(const Tensor& tensor) {
  return compute(tensor, tensor.shape, [width = tensor.width()](Floats values) {
    for (auto row = values.begin(); row != values.end(); row += width) {
      const double length = std::max(1e-12, std::sqrt(std::inner_product(row, row + width, row, 0.0)));
      std::transform(row, row + width, row, [=](float value) { return static_cast<float>(value / length); });
    }
    return values;
  });
}

class Baichuan : public Llama {
  Value block(const Scope& layer, Value x) const override {
    return layer.size("block_count") == kLayersOf13B ? llama_block(layer, x, {.alibi = 8}) : Llama::block(layer, x);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"max_position_embeddings", folder.config().integer("model_max_length", 4096)}});
    const int64_t width = folder.size("hidden_size");
    folder.split_rows("self_attn.W_pack", {{"attn_q", width}, {"attn_k", width}, {"attn_v", width}});
    Llama::map_folder(folder);
    if (folder.size("vocab_size") != kVocabularyOfSecond) return;
    folder.transform({"^output"}, [](const Tensor& head) { return convert(with_unit_rows(head), head.type); });
  }
};

REGISTER_ARCHITECTURE(Baichuan, {.name = "baichuan", .hf = {"BaichuanForCausalLM", "BaiChuanForCausalLM"}});

}  // namespace
}  // namespace inferrel

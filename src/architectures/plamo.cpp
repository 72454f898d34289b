// PLaMo: attention and the MLP side by side, on one norm.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Plamo : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const Value normed = rms_norm(layer["attn_norm"], x);
    return x + attention(layer, normed, {.rope = RopePairs::halves}) + gated_mlp(layer, normed, Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"max_position_embeddings", 4096}, {"n_shared_head", 8}});
    folder.rename({{"layers.layers", "layers"}});
    folder.rename({{"norm", "attn_norm"}}, "layers");
    map_standard(folder);
    // The published `num_key_value_heads` is not what the model has.
    const int64_t heads = folder.size("num_attention_heads");
    const int64_t sharing = folder.size("n_shared_head");
    const int64_t kv_heads = ceil_div(heads, sharing);
    folder.set("attention.head_count_kv", kv_heads);
    // A folder's query heads cycle through the key heads, whereas GGUF lists those of each key head together.
    const auto source = [=, width = ceil_div(folder.size("hidden_size"), heads)](int64_t place) {
      const int64_t head = place / width;
      return (head % sharing * kv_heads + head / sharing) * width + place % width;
    };
    folder.transform({"attn_q"}, [&](const Tensor& tensor) { return map_rows(tensor, tensor.shape, source); });
    folder.transform({"attn_output"},
                     [&](const Tensor& tensor) { return map_columns(tensor, tensor.width(), source); });
  }
};

REGISTER_ARCHITECTURE(Plamo, {.name = "plamo", .hf = {"PlamoForCausalLM"}});

}  // namespace
}  // namespace inferrel

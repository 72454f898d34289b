// Ling: DeepSeekMoE under other names, with an output matrix that may be normalised.

#include <cmath>

#include "architectures/deepseek.h"

namespace inferrel {
namespace {

/// Gives each column a length of 1.
Tensor unit_columns(const Tensor& matrix) {
  return compute(matrix, matrix.shape, [width = static_cast<size_t>(matrix.width())](Floats values) {
    std::vector<double> lengths(width);
    for (size_t i = 0; i < values.size(); ++i) lengths[i % width] += static_cast<double>(values[i]) * values[i];
    for (double& length : lengths) length = std::sqrt(length) + 1e-7;
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(values[i] / lengths[i % width]);
    return values;
  });
}

class BailingMoe : public DeepSeek {
  void map_folder(FolderView& folder) const override {
    const int64_t heads = folder.size("num_attention_heads");
    folder.assume({{"head_dim", folder.size("hidden_size") / heads}, {"norm_topk_prob", true}});
    folder.require("norm_softmax", false);
    folder.rename({{"word_embeddings", "embed_tokens"}, {"attention.dense", "attn_output"}});
    const int64_t keys = folder.size("num_key_value_heads") * folder.size("head_dim");
    folder.split_rows("attention.query_key_value",
                      {{"attn_q", heads * folder.size("head_dim")}, {"attn_k", keys}, {"attn_v", keys}});
    DeepSeek::map_folder(folder);
    folder.copy({{"expert_shared_count", "num_shared_experts"}, {"rope.dimension_count", "head_dim"}});
    if (folder.config().flag("norm_head", false)) folder.transform({"^output"}, unit_columns);
  }
};

REGISTER_ARCHITECTURE(BailingMoe, {.name = "bailingmoe", .hf = {"BailingMoeForCausalLM"}});

}  // namespace
}  // namespace inferrel

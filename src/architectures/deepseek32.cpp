#include "architectures/deepseek32.h"

namespace inferrel {
namespace {

/// The reference also scales the scores, which changes no pick.
Value picked_keys(const Scope& indexer, Value x, Value query_latent, RopePairs pairs) {
  constexpr int64_t kMostPicks = 1 << 14;  // each token of a batch has a column for each
  const int64_t heads = indexer.size("attention.indexer.head_count");
  const int64_t width = indexer.size("attention.indexer.key_length");
  const op::RopeAngles angles = rope_angles(indexer, width);
  const Value queries = linear(indexer["attn_q_b"], query_latent, heads * width);
  const Value keys = layer_norm_with(1e-6, indexer["k_norm"].with_biases(), linear(indexer["attn_k"], x, width));
  return pick_keys(indexer.name(), indexer.size("attention.indexer.top_k", {}, kMostPicks),
                   rotate(queries, angles, {width, pairs}), rotate(keys, angles, {width, pairs}),
                   product(x, {indexer["proj"].exact_matrix({heads, x.width()})}));
}

}  // namespace

Value DeepSeek32::run_blocks(const Scope& model, Value tokens) const {
  Value x = embedding(model, tokens);
  Value picks;
  for (const Scope& layer : own_layers(model)) {
    const Value normed = rms_norm(layer["attn_norm"], x);
    x += latent_attention(layer, normed, RopePairs::neighbours, [&](Value query_latent) {
      if (layer.layer() == 0 || has_indexer(layer)) {
        picks = picked_keys(layer["indexer"], normed, query_latent, indexer_pairs());
      } else {
        layer["indexer"].skip();  // some files hold copies there
      }
      return picks;
    });
    x = with_feed_forward(layer, x);
  }
  return x;
}

void DeepSeek32::map_folder(FolderView& folder) const {
  folder.assume({{"tie_word_embeddings", false}});
  folder.require("indexer_rope_interleave", indexer_pairs() == RopePairs::neighbours);
  folder.forget("layer_types");  // there is only one
  folder.rename({{"self_attn.indexer", "indexer"},
                 {"indexer.wq_b", "indexer.attn_q_b"},
                 {"indexer.wk", "indexer.attn_k"},
                 {"indexer.weights_proj", "indexer.proj"}});
  DeepSeek2::map_folder(folder);
  folder.copy({{"attention.indexer.head_count", "index_n_heads"},
               {"attention.indexer.key_length", "index_head_dim"},
               {"attention.indexer.top_k", "index_topk"}});
}

REGISTER_ARCHITECTURE(DeepSeek32, {.name = "deepseek32", .hf = {"DeepseekV32ForCausalLM"}});

}  // namespace inferrel

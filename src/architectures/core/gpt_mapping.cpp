#include "architectures/core/gpt_mapping.h"

namespace inferrel {

void map_gpt(FolderView& folder) {
  folder.alias({{"hidden_size", "n_embd"},
                {"hidden_size", "n_embed"},
                {"num_hidden_layers", "n_layer"},
                {"num_attention_heads", "n_head"},
                {"intermediate_size", "n_inner"},
                {"intermediate_size", "ffn_hidden_size"},
                {"max_position_embeddings", "n_positions"},
                {"layer_norm_eps", "layer_norm_epsilon"},
                {"hidden_act", "activation_function"}});
  folder.assume({{"intermediate_size", 4 * folder.size("hidden_size")}, {"layer_norm_eps", 1e-5}});
  folder.require("scale_attn_weights", true);
  folder.require("scale_attn_by_inverse_layer_idx", false);
  folder.require("apply_residual_connection_post_layernorm", false);
  folder.drop({"attn.bias", "attn.masked_bias"});  // stored masks
  folder.rename({{"^transformer", ""},
                 {"^h", "blk"},
                 {"wte", "token_embd"},
                 {"word_embeddings", "token_embd"},
                 {"wpe", "position_embd"},
                 {"ln_1", "attn_norm"},
                 {"ln_2", "ffn_norm"},
                 {"ln_f", "output_norm"},
                 {"attn.c_attn", "attn_qkv"},
                 {"self_attention.query_key_value", "attn_qkv"},
                 {"attn.c_proj", "attn_output"},
                 {"self_attention.dense", "attn_output"},
                 {"mlp.c_fc", "ffn_up"},
                 {"mlp.dense_h_to_4h", "ffn_up"},
                 {"mlp.c_proj", "ffn_down"},
                 {"mlp.dense_4h_to_h", "ffn_down"}});
  map_standard(folder);
}

void transpose_gpt2_weights(FolderView& folder) {
  folder.transform({"c_attn.weight", "c_proj.weight", "c_fc.weight", "c_fc2.weight"}, transpose);
}

void ungroup_qkv(FolderView& folder) {
  const int64_t heads = folder.size("num_attention_heads");
  const int64_t groups = checked_size("num_key_value_heads", folder.config().integer("num_key_value_heads", heads));
  const int64_t width = head_width(folder);
  const int64_t queries = heads / groups;  // in each group
  const auto source_head = [=](int64_t head) {
    if (head < heads) return head / queries * (queries + 2) + head % queries;
    return (head - heads) % groups * (queries + 2) + queries + (head - heads) / groups;
  };
  folder.transform({"attn_qkv"}, [&](const Tensor& tensor) {
    // What does not fit is left for the contract to report.
    if (heads % groups != 0 || tensor.shape.empty() || tensor.shape[0] != (heads + 2 * groups) * width) return tensor;
    return reorder_outputs(tensor, [=](int64_t row) { return source_head(row / width) * width + row % width; });
  });
}

}  // namespace inferrel

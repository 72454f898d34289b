// OpenELM: Llama with norms on queries and keys, and layers that widen with depth.

#include "architectures/llama.h"
#include "base/error.h"

namespace inferrel {
namespace {

class OpenElm : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    return llama_block(layer, x, {.rope = RopePairs::halves, .qk_norm = rms_norm});
  }

  void map_folder(FolderView& folder) const override {
    for (const char* key : {"ffn_with_glu", "normalize_qk_projections"}) folder.require(key, true);
    folder.require("normalization_layer_name", "rms_norm");
    folder.assume(
        {{"rms_norm_eps", 1e-6}, {"num_attention_heads", folder.size("model_dim") / folder.size("head_dim")}});
    folder.alias({{"hidden_size", "model_dim"},
                  {"num_hidden_layers", "num_transformer_layers"},
                  {"max_position_embeddings", "max_context_length"},
                  {"rope_theta", "rope_freq_constant"},
                  {"hidden_act", "activation_fn_name"},
                  {"tie_word_embeddings", "share_input_output_layers"}});
    folder.rename({{"^transformer", "model"},
                   {"token_embeddings", "embed_tokens"},
                   {"attn.qkv_proj", "attn_qkv"},
                   {"attn.q_norm", "attn_q_norm"},
                   {"attn.k_norm", "attn_k_norm"},
                   {"attn.out_proj", "attn_output"},
                   {"ffn.proj_2", "ffn_down"}});
    map_standard(folder);
    // The settings give only a recipe for these.
    Metadata::Integers widths(std::min(folder.size("num_hidden_layers"), kMostLayers), 1);
    for (int64_t layer = 0; int64_t& width : widths) {
      const std::string block = str("blk.{}", layer++);
      const auto down = folder.tensors().find(block + ".ffn_down.weight");
      if (down != folder.tensors().end()) width = down->second.width();
      folder.split_rows(str("{}.ffn.proj_1", block),
                        {{str("{}.ffn_gate", block), width}, {str("{}.ffn_up", block), width}});
    }
    folder.set("feed_forward_length", widths);
    folder.set("attention.head_count", folder.config().integers("num_query_heads"));
    folder.set("attention.head_count_kv", folder.config().integers("num_kv_heads"));
  }
};

REGISTER_ARCHITECTURE(OpenElm, {.name = "openelm", .hf = {"OpenELMForCausalLM"}});

}  // namespace
}  // namespace inferrel

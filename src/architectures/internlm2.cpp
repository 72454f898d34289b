// InternLM2: Llama, whose folders keep each key head's queries, keys and values together in one matrix.

#include "architectures/core/gpt_mapping.h"
#include "architectures/llama.h"

namespace inferrel {
namespace {

class InternLm2 : public Llama {
  void map_folder(FolderView& folder) const override {
    const int64_t width = folder.size("hidden_size");
    folder.assume({{"num_key_value_heads", folder.size("num_attention_heads")}});
    const int64_t kv_width = folder.size("num_key_value_heads") * head_width(folder);
    folder.rename({{"tok_embeddings", "embed_tokens"},
                   {"attention_norm", "attn_norm"},
                   {"attention.wqkv", "attn_qkv"},
                   {"attention.wo", "attn_output"},
                   {"feed_forward", "mlp"}});
    ungroup_qkv(folder);
    folder.split_rows("attn_qkv", {{"attn_q", width}, {"attn_k", kv_width}, {"attn_v", kv_width}});
    Llama::map_folder(folder);
  }
};

REGISTER_ARCHITECTURE(InternLm2, {.name = "internlm2", .hf = {"InternLM2ForCausalLM"}});

}  // namespace
}  // namespace inferrel

// LLaDA: Llama, trained from the start to unmask. Its folders have the names of the first OLMo.

#include "architectures/diffusion.h"
#include "architectures/llama.h"

namespace inferrel {
namespace {

class Llada : public Diffusion {
  Value block(const Scope& layer, Value x) const override {
    return llama_block(layer, x, {.rope = RopePairs::neighbours, .causal = false});
  }

  void map_folder(FolderView& folder) const override {
    for (const char* key : {"alibi", "attention_layer_norm", "input_emb_norm", "scale_logits"})
      folder.require(key, false);
    folder.require("rope", true);
    folder.require("block_type", "llama");
    folder.require("layer_norm_type", "rms");
    folder.forbid("clip_qkv");
    folder.alias({{"hidden_size", "d_model"},
                  {"intermediate_size", "mlp_hidden_size"},
                  {"num_hidden_layers", "n_layers"},
                  {"num_attention_heads", "n_heads"},
                  {"num_key_value_heads", "n_kv_heads"},
                  {"max_position_embeddings", "max_sequence_length"},
                  {"vocab_size", "embedding_size"},
                  {"hidden_act", "activation_type"},
                  {"tie_word_embeddings", "weight_tying"}});
    folder.rename({{"^model.transformer", ""},
                   {"^wte", "token_embd"},
                   {"^ln_f", "output_norm"},
                   {"^ff_out", "output"},
                   {"^blocks", "blk"},
                   {"q_proj", "attn_q"},
                   {"k_proj", "attn_k"},
                   {"v_proj", "attn_v"},
                   {"attn_out", "attn_output"},
                   {"ff_norm", "ffn_norm"},
                   {"ff_proj", "ffn_gate"},
                   {"up_proj", "ffn_up"},
                   {"ff_out", "ffn_down"}});
    map_diffusion(folder, /*shifts_logits=*/false);
    pair_rope_neighbours(folder);
  }
};

REGISTER_ARCHITECTURE(Llada, {.name = "llada", .hf = {"LLaDAModelLM"}});

}  // namespace
}  // namespace inferrel

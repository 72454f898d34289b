// ChatGLM 2 and 3, and the first GLM-4: Llama with RoPE on half of each head, and biases on queries, keys and values.

#include "architectures/core/decoder.h"
#include "architectures/core/gpt_mapping.h"

namespace inferrel {
namespace {

/// The authors' own class, which came before that of `transformers`.
void map_original(FolderView& folder) {
  const Metadata& config = folder.config();
  folder.require("position_encoding_2d", false);
  folder.require("multi_query_attention", true);
  folder.require("rmsnorm", true);
  // ChatGLM 2 divides positions by the ratio, whereas later models multiply the base, and only its name tells.
  if (config.string("_name_or_path", "").find("chatglm2") != std::string::npos) folder.require("rope_ratio", 1);
  folder.assume({{"rope_theta", 10000 * config.number("rope_ratio", 1)}});
  folder.alias({{"vocab_size", "padded_vocab_size"},
                {"num_hidden_layers", "num_layers"},
                {"num_key_value_heads", "multi_query_group_num"},
                {"head_dim", "kv_channels"},
                {"max_position_embeddings", "seq_length"},
                {"rms_norm_eps", "layernorm_epsilon"}});
  folder.drop({"rotary_pos_emb.inv_freq"});
  folder.rename({{"embedding.word_embeddings", "token_embd"},
                 {"encoder.layers", "blk"},
                 {"encoder.final_layernorm", "output_norm"},
                 {"output_layer", "output"}});
  map_gpt(folder);
  folder.expect_biases({"attn_qkv"}, config.flag("add_qkv_bias", false) || config.flag("add_bias_linear", false));
}

class ChatGlm : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::neighbours});
    return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false},
                   {"partial_rotary_factor", 0.5},
                   {"head_dim", 128},
                   {"attention_out_bias", false}});
    if (folder.config().contains("num_layers")) {
      map_original(folder);
    } else {
      map_standard(folder);
    }
  }
};

REGISTER_ARCHITECTURE(ChatGlm,
                      {.name = "chatglm", .hf = {"GlmForCausalLM", "ChatGLMModel", "ChatGLMForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel

// The first Qwen: Llama with one biased matrix for queries, keys and values.

#include "architectures/core/decoder.h"
#include "architectures/core/gpt_mapping.h"

namespace inferrel {
namespace {

class Qwen : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    // The stated length counts both the gate and the up projection.
    return x + sized_gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu,
                               layer.size("feed_forward_length") / 2);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}});
    // Beyond `seq_length`, the authors' code stretches RoPE and the queries as the text grows.
    folder.set("inferrel.fixed_context", true);
    folder.alias({{"max_position_embeddings", "seq_length"},
                  {"rms_norm_eps", "layer_norm_epsilon"},
                  {"rope_theta", "rotary_emb_base"},
                  {"partial_rotary_factor", "rotary_pct"},
                  {"head_dim", "kv_channels"}});
    folder.rename({{"mlp.w2", "ffn_gate"}, {"mlp.w1", "ffn_up"}});
    map_gpt(folder);
    folder.expect_biases({"attn_qkv"}, true);
  }
};

REGISTER_ARCHITECTURE(Qwen, {.name = "qwen", .hf = {"QWenLMHeadModel"}});

}  // namespace
}  // namespace inferrel

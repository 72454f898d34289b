// ERNIE 4.5 with experts: Llama's attention, and a softmax router whose picks have a bias.

#include "architectures/core/decoder.h"

namespace inferrel {
namespace {

class Ernie45Moe : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::neighbours});
    return x + mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x));
  }

  void map_folder(FolderView& folder) const override {
    folder.assume(
        {{"rope_theta", 5e5}, {"moe_layer_start_index", 1}, {"moe_layer_interval", 1}, {"moe_num_shared_experts", 2}});
    folder.alias({{"num_experts", "moe_num_experts"},
                  {"num_experts_per_tok", "moe_k"},
                  {"n_shared_experts", "moe_num_shared_experts"},
                  {"first_k_dense_replace", "moe_layer_start_index"}});
    folder.require("moe_gate_act", "softmax");
    folder.drop({"mtp_block", "mtp_emb_norm", "mtp_hidden_norm", "mtp_linear_proj"});
    folder.rename(
        {{"gate.moe_statics", "moe_statics"}, {"mlp.moe_statics.e_score_correction_bias", "exp_probs_b.bias"}});
    map_standard(folder);
    folder.copy({{"interleave_moe_layer_step", "moe_layer_interval"}});
    if (folder.config().integer("n_shared_experts") != 0) {
      folder.set("expert_shared_feed_forward_length",
                 folder.size("n_shared_experts") * folder.size("moe_intermediate_size"));
    }
  }
};

REGISTER_ARCHITECTURE(Ernie45Moe, {.name = "ernie4_5-moe", .hf = {"Ernie4_5_MoeForCausalLM"}});

}  // namespace
}  // namespace inferrel

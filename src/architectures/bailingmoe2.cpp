// Ling 2 and Sarvam: attention with normalised queries and keys, and DeepSeek V3's experts.

#include "architectures/core/decoder.h"
#include "architectures/core/expert_mapping.h"
#include "architectures/core/folder_settings.h"

namespace inferrel {
namespace {

class BailingMoe2 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves, .qk_norm = rms_norm});
    return x +
           mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x), {.scoring = op::Route::sigmoid, .renormalize = false});
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"partial_rotary_factor", 0.5}});
    folder.alias({{"scoring_func", "score_function"}, {"n_shared_experts", "num_shared_experts"}});
    folder.require("norm_head", false);
    assume_sigmoid_router(folder);
    drop_draft_layers(folder);
    folder.assume({{"use_sliding_window", false}});
    folder.require("use_sliding_window", false);
    folder.rename({{"word_embeddings", "embed_tokens"},
                   {"attention.query_key_value", "attn_qkv"},
                   {"attention.query_layernorm", "attn_q_norm"},
                   {"attention.key_layernorm", "attn_k_norm"},
                   {"attention.dense", "attn_output"},
                   {"mlp.gate.expert_bias", "exp_probs_b.bias"}});
    map_standard(folder);
    if (names_class(folder, "Sarvam")) folder.set("rope.dimension_count", head_width(folder));
  }
};

REGISTER_ARCHITECTURE(BailingMoe2, {.name = "bailingmoe2",
                                    .hf = {"BailingMoeV2ForCausalLM", "SarvamMoEForCausalLM",
                                           "modeling_sarvam_moe.SarvamMoEForCausalLM"}});

}  // namespace
}  // namespace inferrel

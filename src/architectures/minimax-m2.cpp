// MiniMax-M2: experts with a sigmoid router, and attention that normalises all heads' queries, and keys, together.

#include "architectures/core/decoder.h"
#include "architectures/core/expert_mapping.h"

namespace inferrel {
namespace {

class MiniMaxM2 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x),
                   {.rope = RopePairs::halves, .qk_norm = rms_norm_across_heads});
    return x + mixture(layer, rms_norm(layer["ffn_norm"], x), {.scoring = op::Route::sigmoid});
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"rope_theta", 5e6}});
    folder.alias({{"moe_intermediate_size", "intermediate_size"}});
    assume_sigmoid_router(folder);
    rename_numbered_experts(folder);
    folder.rename({{"mlp.e_score_correction_bias", "exp_probs_b.bias"}});
    map_standard(folder);
    folder.copy({{"rope.dimension_count", "rotary_dim"}});
  }
};

REGISTER_ARCHITECTURE(MiniMaxM2, {.name = "minimax-m2", .hf = {"MiniMaxM2ForCausalLM"}});

}  // namespace
}  // namespace inferrel

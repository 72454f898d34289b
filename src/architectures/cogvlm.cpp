// CogVLM's text model: Llama, with a second set of weights in each layer that only the tokens of images meet.

#include "architectures/llama.h"

namespace inferrel {
namespace {

class CogVlm : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const int64_t width = x.width();
    const int64_t inner = layer.size("feed_forward_length");
    // They are never read here. llama.cpp demands them, so they are declared for `convert` to quantize.
    layer["vis_attn_qkv"].matrix({3 * width, width});
    layer["vis_attn_output"].matrix({width, width});
    layer["vis_gate"].matrix({inner, width});
    layer["vis_up"].matrix({inner, width});
    layer["vis_down"].matrix({width, inner});
    return llama_block(layer, x, {.rope = RopePairs::halves});
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}});
    folder.forbid(
        "num_multi_query_heads");  // CogVLM2 has the same class, and a base for RoPE that only its code states
    folder.drop({"^model.vision"});
    folder.rename({{"self_attn.language_expert_query_key_value", "attn_qkv"},
                   {"self_attn.language_expert_dense", "attn_output"},
                   {"mlp.language_mlp", "mlp"},
                   {"self_attn.vision_expert_query_key_value", "vis_attn_qkv"},
                   {"self_attn.vision_expert_dense", "vis_attn_output"},
                   {"mlp.vision_mlp.gate_proj", "vis_gate"},
                   {"mlp.vision_mlp.up_proj", "vis_up"},
                   {"mlp.vision_mlp.down_proj", "vis_down"}});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(CogVlm, {.name = "cogvlm", .hf = {"CogVLMForCausalLM"}});

}  // namespace
}  // namespace inferrel

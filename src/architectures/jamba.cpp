// Jamba: mostly Mamba layers and a few of attention without positions, each followed by an MLP or by experts.

#include "architectures/core/decoder.h"
#include "architectures/core/state_space_mapping.h"
#include "layers/state_space.h"

namespace inferrel {
namespace {

class Jamba : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const Value normed = rms_norm(layer["attn_norm"], x);
    x += attends(layer) ? attention(layer, normed) : state_space_by_column(layer, normed);
    return x + mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x), {.renormalize = false});
  }

  void map_folder(FolderView& folder) const override {
    folder.assume(
        {{"tie_word_embeddings", false}, {"mamba_d_state", 16}, {"attn_layer_period", 8}, {"attn_layer_offset", 4}});
    folder.require("hidden_act", "silu");
    folder.rename({{"feed_forward", "mlp"},
                   {"mlp.router", "mlp.gate"},
                   {"pre_ff_layernorm", "ffn_norm"},
                   {"final_layernorm", "output_norm"},
                   {"mamba.dt_layernorm", "ssm_dt_norm"},
                   {"mamba.b_layernorm", "ssm_b_norm"},
                   {"mamba.c_layernorm", "ssm_c_norm"}});
    map_state_space(folder, "mamba");
    map_standard(folder);
    mark_attention_layers(folder, [&](int64_t layer) {
      return layer % folder.size("attn_layer_period") == folder.config().integer("attn_layer_offset");
    });
  }
};

REGISTER_ARCHITECTURE(Jamba, {.name = "jamba", .hf = {"JambaForCausalLM"}});

}  // namespace
}  // namespace inferrel

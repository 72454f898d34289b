// RWKV-7: a generalised delta rule in place of attention, and an MLP that also sees the token before.

#include "architectures/core/decoder.h"
#include "architectures/core/rwkv_mapping.h"
#include "layers/time_mix.h"
#include "layers/token_shift.h"

namespace inferrel {
namespace {

class Rwkv7 : public LanguageModel {
  Value run_blocks(const Scope& model, Value tokens) const override {
    Value x = layer_norm(model["token_embd_norm"], token_embedding(model, tokens));
    Value first_values;
    for (const Scope& layer : own_layers(model)) {
      layer["time_mix_ln"].tensor({x.width()});  // not optional here
      x += delta_time_mix(layer, layer_norm(layer["attn_norm"], x), first_values);
      x += channel_mix(layer, layer_norm(layer["attn_norm_2"], x), false);
    }
    return x;
  }

  Value final_norm(const Scope& model, Value x) const override { return layer_norm(model["output_norm"], x); }

  void map_folder(FolderView& folder) const override {
    // Folders of the flash-linear-attention library have names and settings of their own.
    folder.require("hidden_act", "sqrelu");
    folder.alias({{"head_size", "head_dim"}, {"layer_norm_epsilon", "norm_eps"}});
    folder.rename({{"attn", "attention"},
                   {"ffn", "feed_forward"},
                   {"pre_norm", "pre_ln"},
                   {"ffn_norm", "ln2"},
                   {"g_norm", "ln_x"},
                   {"r_proj", "receptance"},
                   {"k_proj", "key"},
                   {"v_proj", "value"},
                   {"o_proj", "output"}});
    map_rwkv7(folder);
    if (const Metadata& config = folder.config(); config.contains("norm_eps")) {
      folder.set("inferrel.wkv.norm_epsilon", config.number("head_size") * config.number("norm_eps"));
    }
  }
};

REGISTER_ARCHITECTURE(Rwkv7, {.name = "rwkv7", .hf = {"Rwkv7ForCausalLM", "RWKV7ForCausalLM"}});

}  // namespace
}  // namespace inferrel

// PLaMo 2: a scan with heads and windowed attention in turn, with norms on both sides of each branch.

#include <algorithm>
#include <cmath>

#include "architectures/core/decoder.h"
#include "architectures/core/folder_settings.h"
#include "architectures/core/state_space_mapping.h"
#include "layers/state_space.h"

namespace inferrel {
namespace {

/// These weights have no suffix in GGUF.
Value named_norm(const Scope& scope, Value x) { return bare_rms_norm(scope, x) * scope.floats({x.width()}, ""); }

Value scan(const Scope& layer, Value x) {
  const int64_t width = layer.size("ssm.inner_size");
  const int64_t heads = layer.size("ssm.time_step_rank");
  const int64_t depth = layer.size("ssm.state_size");
  const int64_t rank = std::max<int64_t>(64, x.width() / 16);
  // Each head's gate comes before its input.
  const Value both = linear(layer["ssm_in"], x, 2 * width);
  const Value gate = activate(slice_heads(both, heads, 0, width / heads), Activation::silu);
  const Value input = scan_convolution(layer, slice_heads(both, heads, width / heads, width / heads));
  const Value selection = linear(layer["ssm_x"], input, 2 * depth + rank);
  const Value narrow_step = named_norm(layer["ssm_dt_norm"], slice(selection, 2 * depth, rank));
  const Value scanned = scan_by_head(layer, {input, product(narrow_step, {layer["ssm_dt"].matrix({heads, rank})}),
                                             named_norm(layer["ssm_b_norm"], slice(selection, 0, depth)),
                                             named_norm(layer["ssm_c_norm"], slice(selection, depth, depth)),
                                             layer["ssm_a"].floats({heads}, ""), layer["ssm_d"].floats({heads}, "")});
  return linear(layer["ssm_out"], scanned * gate, x.width());
}

void map_windows(FolderView& folder) {
  folder.assume({{"attention_window_size", 2048}, {"rope_local_theta", 10000.0}});
  const Metadata::Integers full = folder.config().integers("full_attention_idx");
  // The setting does not count the query itself.
  folder.set("inferrel.attention.sliding_window", folder.size("attention_window_size") + 1);
  folder.set("inferrel.attention.sliding_window_pattern",
             for_each_layer(folder, [&](int64_t layer) { return std::ranges::count(full, layer) == 0; }));
  folder.copy({{"inferrel.rope.freq_base_swa", "rope_local_theta"}});
  if (full.empty()) folder.copy({{"rope.freq_base", "rope_local_theta"}});
}

class Plamo2 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const AttentionOptions options{.rope = RopePairs::halves, .qk_norm = rms_norm_by_head, .window_rope_base = 10000};
    const Value normed = rms_norm(layer["attn_norm"], x);
    x += named_norm(layer["post_attention_norm"],
                    attends(layer) ? attention(layer, normed, options) : scan(layer, normed));
    return x + named_norm(layer["post_ffw_norm"], gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu));
  }

  void map_folder(FolderView& folder) const override {
    folder.assume(
        {{"rms_norm_eps", 1e-6}, {"hidden_size_per_head", 128}, {"mamba_step", 2}, {"mamba_conv_bias", false}});
    folder.require("rms_norm_eps", 1e-6);  // which the norms of queries and keys have in any case
    folder.require("mamba_enabled", true);
    folder.require("use_predefined_initial_state", false);
    folder.forget("sliding_window");
    folder.alias({{"head_dim", "hidden_size_per_head"}, {"mamba_n_heads", "mamba_num_heads"}});
    folder.assume({{"mamba_d_ssm", folder.size("mamba_num_heads") * folder.size("head_dim")}});
    folder.rename({{"layers.layers", "layers"},
                   {"pre_mixer_norm", "attn_norm"},
                   {"post_mixer_norm.weight", "post_attention_norm"},
                   {"pre_mlp_norm", "ffn_norm"},
                   {"post_mlp_norm.weight", "post_ffw_norm"},
                   {"mixer.bcdt_proj", "ssm_x"},
                   {"mixer.dt_norm_weight", "ssm_dt_norm"},
                   {"mixer.B_norm_weight", "ssm_b_norm"},
                   {"mixer.C_norm_weight", "ssm_c_norm"},
                   {"mixer.qkv_proj", "attn_qkv"},
                   {"mixer.q_weight", "attn_q_norm.weight"},
                   {"mixer.k_weight", "attn_k_norm.weight"},
                   {"mixer.o_proj", "attn_output"}});
    map_state_space_heads(folder, "mixer");
    map_standard(folder);
    folder.set("ssm.group_count", int64_t{0});  // B and C do not pass the convolution
    const int64_t period = folder.size("mamba_step");
    const int64_t place = std::min(period / 2, folder.size("num_hidden_layers") - 1);
    mark_attention_layers(folder, [&](int64_t layer) { return layer % period == place; });
    map_windows(folder);
    folder.transform({"attn_norm", "ffn_norm", "output_norm"}, plus_one);
    folder.transform({"post_attention_norm"},
                     [](const Tensor& weight) { return map_values(weight, [](float value) { return value + 0.2F; }); });
    folder.transform({"post_ffw_norm"}, [](const Tensor& weight) {
      return map_values(weight, [](float value) { return value + std::pow(5.0F, -1.5F); });
    });
  }
};

REGISTER_ARCHITECTURE(Plamo2, {.name = "plamo2", .hf = {"Plamo2ForCausalLM", "PLaMo2ForCausalLM"}});

}  // namespace
}  // namespace inferrel

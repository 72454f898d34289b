#include "architectures/nemotron_h.h"

#include <map>

#include "architectures/core/folder_settings.h"
#include "architectures/core/state_space_mapping.h"
#include "base/error.h"
#include "layers/state_space.h"

namespace inferrel {
namespace {

/// A letter for each layer: M for Mamba, * for attention, - for an MLP and E for experts.
std::string layer_pattern(const Metadata& config) {
  static const std::map<std::string, char> kLetters{{"mamba", 'M'},     {"linear_attention", 'M'},
                                                    {"attention", '*'}, {"full_attention", '*'},
                                                    {"mlp", '-'},       {"moe", 'E'}};
  if (!config.contains("layers_block_type")) return config.string("hybrid_override_pattern");
  std::string pattern;
  for (const std::string& type : config.strings("layers_block_type"))
    pattern += kLetters.contains(type) ? kLetters.at(type) : '?';
  return pattern;
}

}  // namespace

Value NemotronH::block(const Scope& layer, Value x) const {
  const Value normed = rms_norm(layer["attn_norm"], x);
  if (layer.integer("feed_forward_length") != 0) return x + feed_forward(layer, normed);
  return x + (attends(layer) ? attention(layer, normed) : state_space_by_head(layer, normed));
}

void NemotronH::map_folder(FolderView& folder) const {
  const std::string pattern = layer_pattern(folder.config());
  if (pattern.find_first_not_of("M*-E") != std::string::npos)
    fail("the model has a layer of an unknown type; this variant of it cannot be run");
  folder.assume(
      {{"num_hidden_layers", std::ssize(pattern)}, {"tie_word_embeddings", false}, {"layer_norm_epsilon", 1e-5}});
  if (folder.size("num_hidden_layers") != std::ssize(pattern))
    fail("the model's pattern of layers has another length than num_hidden_layers; correct it");
  folder.require("mamba_hidden_act", "silu");
  folder.forbid("sliding_window");
  if (!folder.config().contains("head_dim")) folder.alias({{"head_dim", "attention_head_dim"}});
  folder.alias({{"rms_norm_eps", "layer_norm_epsilon"},
                {"hidden_act", "mlp_hidden_act"},
                {"mamba_n_heads", "mamba_num_heads"},
                {"mamba_d_state", "ssm_state_size"},
                {"mamba_d_conv", "conv_kernel"},
                {"mamba_n_groups", "n_groups"},
                {"mamba_proj_bias", "use_bias"},
                {"mamba_conv_bias", "use_conv_bias"}});
  folder.assume({{"mamba_d_ssm", folder.size("mamba_num_heads") * folder.size("mamba_head_dim")}});
  // `transformers` saves its default experts for a model that has none.
  if (pattern.find('E') == std::string::npos) {
    for (const char* key : {"n_routed_experts", "num_experts_per_tok", "n_group", "topk_group"}) folder.forget(key);
  }
  folder.drop({"^mtp"});
  map_state_space_heads(folder, "mixer");
  rename_backbone(folder);
  folder.rename({{"mixer.q_proj", "attn_q"},
                 {"mixer.k_proj", "attn_k"},
                 {"mixer.v_proj", "attn_v"},
                 {"mixer.o_proj", "attn_output"},
                 {"mixer", "mlp"}});
  map_standard(folder);
  mark_attention_layers(folder, [&](int64_t layer) { return pattern[layer] == '*'; });
  folder.set("feed_forward_length", for_each_layer(folder, [&](int64_t layer) -> int64_t {
               if (pattern[layer] == 'E') return folder.size("moe_intermediate_size");
               return pattern[layer] == '-' ? folder.size("intermediate_size") : 0;
             }));
}

REGISTER_ARCHITECTURE(NemotronH, {.name = "nemotron_h", .hf = {"NemotronHForCausalLM"}});

}  // namespace inferrel

// DeciLM and the Nemotrons searched from Llama: each layer has its own sizes, and may lack attention or the MLP.

#include <algorithm>

#include "architectures/llama.h"
#include "base/error.h"

namespace inferrel {
namespace {

void map_block_configs(FolderView& folder) {
  const Metadata& config = folder.config();
  const int64_t all_heads = folder.size("num_attention_heads");
  Metadata::Integers heads, kv_heads, widths;
  for (int64_t layer = 0; layer < std::min(folder.size("num_hidden_layers"), kMostLayers); ++layer) {
    const auto key = [&](std::string_view name) { return str("block_configs.{}.{}", layer, name); };
    folder.require(key("ffn.replace_with_linear"), false);
    folder.forbid(key("attention.window_length"));
    const bool absent = config.flag(key("attention.no_op"), false);
    const bool attends = !absent && !config.flag(key("attention.replace_with_linear"), false);
    heads.push_back(absent ? 0 : all_heads);
    kv_heads.push_back(attends ? all_heads / folder.size(key("attention.n_heads_in_group")) : 0);
    const double multiplier = config.flag(key("ffn.no_op"), false) ? 0 : config.number(key("ffn.ffn_mult"));
    const double width =
        std::clamp(2 * checked_number(key("ffn.ffn_mult"), multiplier) * config.number("hidden_size") / 3, 0.0, 0x1p30);
    widths.push_back(round_up(static_cast<int64_t>(width), 256));
  }
  folder.set("attention.head_count", heads);
  folder.set("attention.head_count_kv", kv_heads);
  folder.set("feed_forward_length", widths);
  // llama.cpp would take these from the first layer's heads.
  for (const char* key : {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    folder.set(key, config.integer("head_dim", folder.size("hidden_size") / all_heads));
  }
}

class Deci : public Llama {
  Value block(const Scope& layer, Value x) const override {
    if (layer.integer("attention.head_count") != 0) {
      const Value normed = rms_norm(layer["attn_norm"], x);
      x += layer.integer("attention.head_count_kv", 1) == 0 ? linear(layer["attn_output"], normed, x.width())
                                                            : attention(layer, normed, {.rope = RopePairs::neighbours});
    }
    if (layer.integer("feed_forward_length") == 0) return x;
    return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    folder.alias({{"num_key_value_heads", "num_key_value_heads_per_layer"}});
    folder.rename({{"self_attn.linear_attn", "attn_output"}});
    Llama::map_folder(folder);
    if (folder.config().contains("block_configs.0.attention.no_op")) map_block_configs(folder);
  }
};

REGISTER_ARCHITECTURE(Deci, {.name = "deci", .hf = {"DeciLMForCausalLM"}});

}  // namespace
}  // namespace inferrel

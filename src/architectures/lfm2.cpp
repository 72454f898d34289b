#include "architectures/lfm2.h"

#include <algorithm>

#include "architectures/core/folder_settings.h"
#include "base/error.h"

namespace inferrel {
namespace {

Value convolved(const Scope& conv, Value x) {
  const int64_t size = conv.size("shortconv.l_cache");
  Floats taps = transpose(conv.tensor({x.width(), size})).floats();
  if (x.builder->entry() == Entry::decode) {
    x = causal_conv(conv.name(), x, std::move(taps));
  } else {
    // A text that is read whole needs no state. An embedder that looks both ways centres its taps.
    x = depthwise_conv(x, {std::move(taps), conv.flag("attention.causal", true) ? size - 1 : size / 2});
  }
  return conv.has("bias") ? x + conv.bias({x.width()}) : x;
}

Value short_convolution(const Scope& mixer, Value x) {
  const int64_t width = x.width();
  const Value all = linear(mixer["in_proj"], x, 3 * width);
  const Value mixed = convolved(mixer["conv"], slice(all, 0, width) * slice(all, 2 * width, width));
  return linear(mixer["out_proj"], slice(all, width, width) * mixed, width);
}

/// GGUF marks a layer without attention by giving it no key heads.
Metadata::Integers key_heads_by_layer(const FolderView& folder) {
  const Metadata& config = folder.config();
  const int64_t heads = folder.size("num_key_value_heads");
  const Metadata::Strings types = config.strings("layer_types");
  const Metadata::Integers attending = config.integers("full_attn_idxs");
  return for_each_layer(folder, [&](int64_t layer) -> int64_t {
    if (types.empty())
      return !config.contains("full_attn_idxs") || std::ranges::count(attending, layer) > 0 ? heads : 0;
    const std::string type = layer_entry(types, "layer_types", layer);
    if (type != "conv" && type != "full_attention")
      fail("layers of type \"{}\" are not supported; this variant of the model cannot be run", type);
    return type == "conv" ? 0 : heads;
  });
}

}  // namespace

Value Lfm2::block(const Scope& layer, Value x) const {
  const Value normed = rms_norm(layer["attn_norm"], x);
  x += layer.integer("attention.head_count_kv") == 0
           ? short_convolution(layer["shortconv"], normed)
           : attention(layer, normed, {.rope = RopePairs::halves, .qk_norm = rms_norm});
  return x + mixture_or_mlp(layer, rms_norm(layer["ffn_norm"], x), {.scoring = op::Route::sigmoid});
}

void Lfm2::map_folder(FolderView& folder) const {
  folder.assume({{"rope_theta", 1e6}, {"norm_eps", 1e-5}, {"conv_L_cache", 3}, {"num_key_value_heads", 8}});
  folder.alias({{"rms_norm_eps", "norm_eps"}, {"tie_word_embeddings", "tie_embedding"}});
  const Metadata::Integers key_heads = key_heads_by_layer(folder);
  folder.forget("layer_types");
  folder.drop({"vision_tower", "multi_modal_projector"});
  folder.rename({{"embedding_norm", "token_embd_norm"},
                 {"operator_norm", "attn_norm"},
                 {"conv.in_proj", "shortconv.in_proj"},
                 {"conv.conv", "shortconv.conv"},
                 {"conv.out_proj", "shortconv.out_proj"},
                 {"self_attn.q_layernorm", "attn_q_norm"},
                 {"self_attn.k_layernorm", "attn_k_norm"},
                 {"self_attn.out_proj", "attn_output"},
                 {"feed_forward", "mlp"},
                 {"w1", "gate_proj"},
                 {"w2", "down_proj"},
                 {"w3", "up_proj"}});
  map_standard(folder);
  folder.expect_biases({"shortconv"}, folder.config().flag("conv_bias", false));
  folder.set("attention.head_count_kv", key_heads);
  folder.copy({{"shortconv.l_cache", "conv_L_cache"}});
  // Four settings may shrink and round the stated width.
  if (const auto up = folder.tensors().find("blk.0.ffn_up.weight"); up != folder.tensors().end())
    folder.set("feed_forward_length", up->second.rows());
  if (names_class(folder, "Bidirectional")) {
    folder.set("attention.causal", false);
    folder.set("inferrel.headless", true);
  }
}

REGISTER_ARCHITECTURE(Lfm2, {.name = "lfm2",
                             .hf = {"Lfm2ForCausalLM", "LFM2ForCausalLM", "Lfm2VlForConditionalGeneration",
                                    "Lfm2BidirectionalModel"}});

}  // namespace inferrel

#include "architectures/core/rwkv_mapping.h"

#include "base/error.h"

namespace inferrel {
namespace {

/// RWKV names a bare parameter without the `.weight` that GGUF gives everything.
void rename_parameters(FolderView& folder, std::string_view from, std::string_view to, FolderView::Modules names) {
  for (const std::string_view name : names) folder.rename({{str("{}{}", from, name), str("{}{}.weight", to, name)}});
}

/// Many sizes are left to rules of thumb in the model's code, so the weights are the surest word on them.
void set_from_rows(FolderView& folder, std::string_view key, std::string_view module, int64_t parts = 1) {
  const auto found = folder.tensors().find(str("blk.{}.{}.weight", folder.size("num_hidden_layers") - 1, module));
  if (found != folder.tensors().end()) folder.set(key, found->second.rows() / parts);
}

/// Stacks those of each layer's blends that it has, in the order of `letters`.
void fuse_blends(FolderView& folder, std::string_view letters) {
  Checkpoint::Tensors& tensors = folder.tensors();
  for (int64_t layer = 0; layer < std::min(folder.size("num_hidden_layers"), kMostLayers); ++layer) {
    std::vector<Tensor> parts;
    for (const char letter : letters) {
      if (auto entry = tensors.extract(str("blk.{}.time_mix_lerp_{}.weight", layer, letter))) {
        parts.push_back(convert(entry.mapped(), TensorType::f32));
      }
    }
    if (!parts.empty()) tensors[str("blk.{}.time_mix_lerp_fused.weight", layer)] = stack(std::move(parts));
  }
}

void map_rwkv(FolderView& folder) {
  folder.assume({{"tie_word_embeddings", false}, {"head_size_divisor", 8.0}});
  const double divisor = folder.config().number("head_size_divisor");
  folder.set("inferrel.wkv.norm_epsilon", 1e-5 * divisor * divisor);
  folder.set("wkv.head_size", folder.size("head_size"));
  folder.copy({{"attention.layer_norm_epsilon", "layer_norm_epsilon"}});
  folder.rename({{"^rwkv", "model"},
                 {"blocks", "layers"},
                 {"embeddings", "embed_tokens"},
                 {"layers.0.pre_ln", "pre_ln"},
                 {"pre_ln", "token_embd_norm"},
                 {"ln_out", "output_norm"},
                 {"^head", "lm_head"},
                 {"ln1", "attn_norm"},
                 {"ln2", "attn_norm_2"},
                 {"attention.ln_x", "time_mix_ln"}});
  for (const char* name : {"receptance", "key", "value", "gate", "output"}) {
    folder.rename({{str("attention.{}", name), str("time_mix_{}", name)},
                   {str("feed_forward.{}", name), str("channel_mix_{}", name)}});
  }
  map_attention_free(folder);
  set_from_rows(folder, "feed_forward_length", "channel_mix_key");
}

}  // namespace

void map_rwkv6(FolderView& folder, std::string_view blends) {
  constexpr std::string_view kBlends = "wkvrg";
  rename_parameters(folder, "attention.time_maa_", "time_mix_lerp_", {"x", "w", "k", "v", "r", "g"});
  rename_parameters(folder, "attention.time_maa_", "time_mix_", {"w1", "w2"});
  rename_parameters(folder, "attention.time_", "time_mix_", {"decay", "decay_w1", "decay_w2"});
  rename_parameters(folder, "feed_forward.time_maa_", "channel_mix_lerp_", {"k", "r"});
  folder.rename({{"attention.time_faaaa", "time_mix_first.weight"}});
  map_rwkv(folder);
  fuse_blends(folder, kBlends);
  folder.transform({"time_mix_decay"},
                   [](const Tensor& decay) { return reshape(decay, {element_count(decay.shape)}); });
  folder.transform({"time_mix_w1", "time_mix_w2", "time_mix_decay_w1", "time_mix_decay_w2"}, transpose);
  folder.transform({"time_mix_w1", "time_mix_w2"}, [&](const Tensor& tensor) {
    const int64_t each = std::max<int64_t>(1, ceil_div(tensor.rows(), std::ssize(kBlends)));
    return map_rows(tensor, tensor.shape, [=, order = std::string(blends)](int64_t row) {
      return static_cast<int64_t>(order.find(kBlends[row / each])) * each + row % each;
    });
  });
  set_from_rows(folder, "time_mix_extra_dim", "time_mix_w1", std::ssize(kBlends));
  set_from_rows(folder, "time_decay_extra_dim", "time_mix_decay_w1");
}

void map_rwkv7(FolderView& folder) {
  rename_parameters(folder, "attention.x_", "time_mix_lerp_", {"r", "w", "k", "v", "a", "g"});
  rename_parameters(folder, "attention.", "time_mix_", {"k_k", "k_a", "r_k", "w0", "a0", "v0"});
  folder.rename({{"attention.x_x", "time_mix_lerp_fused.weight"}, {"feed_forward.x_k", "channel_mix_lerp_k.weight"}});
  // A low-rank pair is two bare parameters, which multiply from the right, or a module of two linear layers.
  for (const char letter : std::string_view("wavg")) {
    const std::string down = str("time_mix_{}1.weight", letter);
    const std::string up = str("time_mix_{}2.weight", letter);
    folder.rename({{str("attention.{}1", letter), down}, {str("attention.{}2", letter), up}});
    folder.transform({down, up}, transpose);
    folder.rename({{str("attention.{}_lora.lora.0.weight", letter), down},
                   {str("attention.{}_lora.lora.2.weight", letter), up},
                   {str("attention.{}_lora.lora.2.bias", letter), str("time_mix_{}0.weight", letter)}});
  }
  map_rwkv(folder);
  fuse_blends(folder, "rwkvag");
  Checkpoint::Tensors& tensors = folder.tensors();
  folder.transform({"time_mix_r_k"}, [](const Tensor& bonus) { return reshape(bonus, {element_count(bonus.shape)}); });
  // The first layer mixes in no values, yet llama.cpp wants tensors for that, in these shapes.
  for (const int part : {0, 1, 2}) {
    const auto found = tensors.find(str("blk.0.time_mix_a{}.weight", part));
    if (found == tensors.end()) continue;
    const Tensor& filler = found->second;
    tensors[str("blk.0.time_mix_v{}.weight", part)] =
        part == 0 ? reshape(filler, {element_count(filler.shape)}) : filler;
  }
  set_from_rows(folder, "attention.decay_lora_rank", "time_mix_w1");
  set_from_rows(folder, "attention.iclr_lora_rank", "time_mix_a1");
  set_from_rows(folder, "attention.value_residual_mix_lora_rank", "time_mix_v1");
  set_from_rows(folder, "attention.gate_lora_rank", "time_mix_g1");
}

}  // namespace inferrel

// WavTokenizer's decoder: convolutions and one attention over a recording's codes give a spectrogram, a frame for each.

#include <cmath>

#include "architectures/core/registry.h"
#include "base/error.h"
#include "layers/layers.h"

namespace inferrel {
namespace {

constexpr int64_t kWideKernel = 7;

/// llama.cpp keeps time along rows here, so it wants a value for each channel as a column.
Floats column(const Scope& scope, int64_t width, std::string_view leaf) { return scope.floats({width, 1}, leaf); }

Value convolution(const Scope& scope, Value x, int64_t width, int64_t size) {
  column(scope, width, "bias");  // the first request decides the shape that a converter stores
  return conv1d(scope, x, width, {.size = size, .pad_before = size / 2, .pad_after = size / 2});
}

Value group_norm(const Scope& scope, Value x) {
  const int64_t groups = scope.divisor("attention.group_norm_groups", x.width(), "the number of channels");
  return normalize_over_time(
      x, {static_cast<float>(scope.number("attention.group_norm_epsilon")), column(scope, x.width(), "weight"),
          column(scope, x.width(), "bias"), x.width() / groups});
}

Value residual_block(const Scope& block, Value x) {
  Value branch = x;
  for (const int stage : {1, 2}) {
    branch = activate(group_norm(block[str("norm{}", stage)], branch), Activation::silu);
    branch = convolution(block[str("conv{}", stage)], branch, x.width(), 3);
  }
  return x + branch;
}

Value attention_block(const Scope& block, Value x) {
  const int64_t width = x.width();
  const Value normed = group_norm(block["attn_norm"], x);
  const auto projection = [&](std::string_view name) { return convolution(block[name], normed, width, 1); };
  const op::Attention one_head{1, 1, width, width, static_cast<float>(1 / std::sqrt(width)), false};
  const Value mixed = attend(one_head, projection("attn_q"), projection("attn_k"), projection("attn_v"));
  return x + convolution(block["attn_output"], mixed, width, 1);
}

Value convnext_block(const Scope& block, Value x) {
  const int64_t width = x.width();
  const Tensor taps = reshape(block["dw"].tensor({width, 1, kWideKernel}), {width, kWideKernel});
  Value branch = depthwise_conv(x, {transpose(taps).floats(), kWideKernel / 2}) + column(block["dw"], width, "bias");
  branch = linear(block["pw1"], layer_norm(block["norm"], branch), block.size("feed_forward_length"));
  return x + linear(block["pw2"], activate(branch, Activation::gelu), width) * block["gamma"].floats({width});
}

class WavTokenizerDecoder : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.synthesize = true};

  void build(GraphBuilder& graph, const Scope& root) const override {
    const Scope model = root.with_biases();
    const Shape codebook{model.size("vocab_size", model["token_embd"].first_extent()), model.size("features_length")};
    Value x = embed(model["token_embd"].matrix(codebook), graph.input(Entry::codes));
    x = convolution(model["conv1d"], x, model.size("posnet.embedding_length"), kWideKernel);
    for (const int block : {0, 1, 2, 3, 4}) {
      x = (block == 2 ? attention_block : residual_block)(model[str("posnet.{}", block)], x);
    }
    x = layer_norm(model["token_embd_norm"], group_norm(model["posnet.5.attn_norm"], x));
    for (const Scope& layer : model.layers("convnext.block_count")) {
      x = convnext_block(model[str("convnext.{}", layer.layer())], x);
    }
    const int64_t width = model.size("embedding_length");
    if (width < 10 || width % 8 != 2)
      fail("an output of {} values is no frame of a spectrogram; check the model", width);
    x = linear(model["output"], layer_norm(model["output_norm"], x), width);
    constexpr float kLoudest = 100;
    const Value magnitudes = clamp(activate(slice(x, 0, width / 2), Activation::exp), 0, kLoudest);
    graph.output(concat({magnitudes, slice(x, width / 2, width / 2)}));
  }

  void map_folder(FolderView& folder) const override {
    folder.alias({{"num_hidden_layers", "n_layer"},
                  {"num_attention_heads", "n_head"},
                  {"layer_norm_eps", "layer_norm_epsilon"}});
    folder.copy({{"features_length", "n_embd_features"},
                 {"feed_forward_length", "n_ff"},
                 {"attention.group_norm_epsilon", "group_norm_epsilon"},
                 {"attention.group_norm_groups", "group_norm_groups"},
                 {"posnet.embedding_length", "posnet.n_embd"},
                 {"posnet.block_count", "posnet.n_layer"},
                 {"convnext.embedding_length", "convnext.n_embd"},
                 {"convnext.block_count", "convnext.n_layer"},
                 {"inferrel.sample_rate", "sampling_rate"}});
    folder.set("attention.causal", false);
    folder.drop({"_codebook"});  // statistics of its training
    folder.rename({{"norm", "attn_norm"}, {"q", "attn_q"}, {"k", "attn_k"}, {"v", "attn_v"}}, "posnet");
    folder.rename({{"backbone.embedding", "token_embd"},
                   {"backbone.embed", "conv1d"},
                   {"backbone.norm", "token_embd_norm"},
                   {"^backbone", ""},
                   {"proj_out", "attn_output"},
                   {"dwconv", "dw"},
                   {"pwconv1", "pw1"},
                   {"pwconv2", "pw2"},
                   {"final_layer_norm", "output_norm"},
                   {"head.out", "output"}});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(WavTokenizerDecoder, {.name = "wavtokenizer-dec", .hf = {"WavTokenizerDec"}});

}  // namespace
}  // namespace inferrel

#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// StarCoder 2: GPT-2's block with RoPE, grouped queries and a sliding window.
class StarCoder2 : public LayerNormDecoder {
  void build(GraphBuilder& graph, const Scope& model) const override { Decoder::build(graph, model.with_biases()); }

  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, layer_norm(layer["attn_norm"], x), {.rope = RopePairs::halves});
    return x + mlp(layer, layer_norm(layer["ffn_norm"], x), Activation::gelu_tanh);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"norm_epsilon", 1e-5}});
    folder.require("use_bias", true);
    folder.alias({{"layer_norm_eps", "norm_epsilon"}});
    folder.rename({{"mlp.c_fc", "ffn_up"}, {"mlp.c_proj", "ffn_down"}});
    map_standard(folder);
  }
};

}  // namespace inferrel

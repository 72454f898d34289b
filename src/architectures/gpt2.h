#pragma once

#include "architectures/core/decoder.h"
#include "architectures/core/gpt_mapping.h"

namespace inferrel {

/// GPT-2: learned positions, layer norms and a plain MLP, all with biases.
class Gpt2 : public LayerNormDecoder {
  void build(GraphBuilder& graph, const Scope& model) const override { Decoder::build(graph, model.with_biases()); }

  Value embedding(const Scope& model, Value tokens) const override {
    return token_embedding(model, tokens) + position_embedding(model, tokens);
  }

  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, layer_norm(layer["attn_norm"], x));
    return x + mlp(layer, layer_norm(layer["ffn_norm"], x), Activation::gelu_tanh);
  }

  void map_folder(FolderView& folder) const override {
    transpose_gpt2_weights(folder);
    map_gpt(folder);
  }
};

}  // namespace inferrel

#pragma once

#include "architectures/core/registry.h"
#include "layers/layers.h"

namespace inferrel {

/// A language model that embeds tokens, runs a stack of blocks, and predicts the next token.
class Decoder : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.generate = true};

  void build(GraphBuilder& graph, const Scope& model) const override;

 protected:
  virtual Value embedding(const Scope& model, Value tokens) const { return token_embedding(model, tokens); }
  virtual Value block(const Scope& layer, Value x) const = 0;
  virtual Value logits(const Scope& model, Value x) const {
    return output_head(model, rms_norm(model["output_norm"], x));
  }
};

/// A decoder whose last norm is a layer norm.
class LayerNormDecoder : public Decoder {
 protected:
  Value logits(const Scope& model, Value x) const override {
    return output_head(model, layer_norm(model["output_norm"], x));
  }
};

}  // namespace inferrel

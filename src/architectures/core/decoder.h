#pragma once

#include "architectures/core/registry.h"
#include "layers/layers.h"

namespace inferrel {

/// A language model that embeds tokens, runs a stack of blocks, and predicts the next token. With a pooling it also
/// embeds texts, and with a classifier it scores them instead.
class Decoder : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.generate = true};

  void build(GraphBuilder& graph, const Scope& model) const override;

 protected:
  virtual Value embedding(const Scope& model, Value tokens) const { return token_embedding(model, tokens); }
  virtual Value block(const Scope& layer, Value x) const = 0;
  /// Gives the last hidden state, which every head reads.
  virtual Value final_norm(const Scope& model, Value x) const { return rms_norm(model["output_norm"], x); }
  virtual Value logits(const Scope& model, Value x) const { return output_head(model, final_norm(model, x)); }

 private:
  Value run_blocks(const Scope& model, Value tokens) const;
};

/// A decoder whose last norm is a layer norm.
class LayerNormDecoder : public Decoder {
 protected:
  Value final_norm(const Scope& model, Value x) const override { return layer_norm(model["output_norm"], x); }
};

}  // namespace inferrel

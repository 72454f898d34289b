#pragma once

#include "architectures/core/registry.h"
#include "layers/layers.h"

namespace inferrel {

/// A model that embeds tokens, runs its layers, and predicts the next token. With a pooling it also embeds texts, and
/// with a classifier it scores them instead.
class LanguageModel : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.generate = true};

  void build(GraphBuilder& graph, const Scope& model) const override;

 protected:
  /// The layers to run: without those of a built-in draft model, and only as many as `hidden_state` asks for.
  static std::vector<Scope> own_layers(const Scope& model);

  /// From tokens to the output of the last of own_layers().
  virtual Value run_blocks(const Scope& model, Value tokens) const = 0;
  /// Gives the last hidden state, which every head reads.
  virtual Value final_norm(const Scope& model, Value x) const { return rms_norm(model["output_norm"], x); }
  virtual Value logits(const Scope& model, Value x) const { return output_head(model, final_norm(model, x)); }
};

/// The usual language model, in which each layer sees only the output of the one before.
class Decoder : public LanguageModel {
 protected:
  virtual Value embedding(const Scope& model, Value tokens) const { return token_embedding(model, tokens); }
  virtual Value block(const Scope& layer, Value x) const = 0;
  Value run_blocks(const Scope& model, Value tokens) const override;
};

/// A decoder whose last norm is a layer norm.
class LayerNormDecoder : public Decoder {
 protected:
  Value final_norm(const Scope& model, Value x) const override { return layer_norm(model["output_norm"], x); }
};

}  // namespace inferrel

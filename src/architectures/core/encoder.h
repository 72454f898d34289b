#pragma once

#include "architectures/core/registry.h"
#include "layers/layers.h"

namespace inferrel {

/// A model that reads a whole text at once, and gives its vector or, with a classifier, its scores.
class Encoder : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.embed_text = true, .rerank = true, .classify = true};

  void build(GraphBuilder& graph, const Scope& model) const override;

 protected:
  /// A vector for each token.
  virtual Value encode(const Scope& model, Value tokens) const = 0;
  /// From those vectors to the one that `cls.output` reads. The usual is the first token's, through `cls`.
  virtual Value summarize(const Scope& model, Value x) const;
};

/// Adds to each row the vector of the type of its text, if the model has types.
Value with_token_type(const Scope& model, Value x);
inline Value typed_embedding(const Scope& model, Value tokens) {
  return with_token_type(model, token_embedding(model, tokens));
}

/// BERT's names for its embeddings, attention and heads, which its descendants keep, and then `map_standard`.
void map_encoder(FolderView& folder);

}  // namespace inferrel

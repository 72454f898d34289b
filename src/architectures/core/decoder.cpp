#include "architectures/core/decoder.h"

namespace inferrel {

void Decoder::build(GraphBuilder& graph, const Scope& model) const {
  // GGUF counts the layers of a built-in draft model as blocks, after the model's own.
  const int64_t own_layers = model.size("block_count") - model.integer("nextn_predict_layers", 0);
  Value x = embedding(model, graph.input(Entry::decode));
  for (const Scope& layer : model.layers()) {
    if (layer.layer() < own_layers) {
      x = block(layer, x);
    } else {
      layer.skip();
    }
  }
  graph.output(logits(model, select_outputs(x)));
}

}  // namespace inferrel

#include "architectures/core/decoder.h"

namespace inferrel {

Value Decoder::run_blocks(const Scope& model, Value tokens) const {
  // GGUF counts the layers of a built-in draft model as blocks, after the model's own.
  const int64_t own_layers = model.size("block_count") - model.integer("nextn_predict_layers", 0);
  Value x = embedding(model, tokens);
  for (const Scope& layer : model.layers()) {
    if (layer.layer() < own_layers) {
      x = block(layer, x);
    } else {
      layer.skip();
    }
  }
  return x;
}

void Decoder::build(GraphBuilder& graph, const Scope& model) const {
  const bool scores = has_classifier(model);
  const bool looks_ahead = chooses_pooling(model) && !model.flag("attention.causal", true);
  const bool generates = !scores && !looks_ahead && !model.flag("headless", false);
  if (generates) {
    graph.output(logits(model, select_outputs(run_blocks(model, graph.input(Entry::decode)))));
  } else {
    model["output"].skip();
  }
  if (chooses_pooling(model) || (!generates && !scores)) {
    graph.output(pooled(model, final_norm(model, run_blocks(model, graph.input(Entry::text))), Pooling::last));
  }
  if (scores) {
    const Value last = pool(run_blocks(model, graph.input(Entry::score)), Pooling::last);
    graph.output(label_logits(model, final_norm(model, last)));
  }
}

}  // namespace inferrel

#include "architectures/core/decoder.h"

#include "base/error.h"

namespace inferrel {

Value Decoder::run_blocks(const Scope& model, Value tokens) const {
  // GGUF counts the layers of a built-in draft model as blocks, after the model's own.
  const int64_t own_layers = model.size("block_count") - model.integer("nextn_predict_layers", 0);
  std::vector<Value> states{embedding(model, tokens)};
  for (const Scope& layer : model.layers()) {
    if (layer.layer() < own_layers) {
      states.push_back(block(layer, states.back()));
    } else {
      layer.skip();
    }
  }
  const int64_t wanted = model.integer("hidden_state", std::ssize(states) - 1);
  if (wanted < 0 || wanted >= std::ssize(states)) {
    fail("there is no hidden state after {} layers; choose from 0 to {}", wanted, states.size() - 1);
  }
  return states[wanted];
}

void Decoder::build(GraphBuilder& graph, const Scope& model) const {
  const bool scores = has_classifier(model);
  const bool looks_ahead = chooses_pooling(model) && !model.flag("attention.causal", true);
  const bool generates = !scores && !looks_ahead && !model.flag("headless", false);
  if (generates) {
    const Value x = select_outputs(run_blocks(model, graph.input(Entry::decode)));
    const Value next = logits(model, x);  // built in any case, so that its tensors are accounted for
    graph.output(model.has_setting("hidden_state") ? x : next);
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

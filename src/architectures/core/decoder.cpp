#include "architectures/core/decoder.h"

#include <algorithm>

#include "base/error.h"

namespace inferrel {

std::vector<Scope> LanguageModel::own_layers(const Scope& model) {
  std::vector<Scope> layers = model.layers();
  // GGUF counts the layers of a built-in draft model as blocks, after the model's own.
  const int64_t own =
      std::ssize(layers) - std::clamp<int64_t>(model.integer("nextn_predict_layers", 0), 0, std::ssize(layers));
  const int64_t wanted = model.integer("hidden_state", own);
  if (wanted < 0 || wanted > own) fail("the model has {} layers; ask for a hidden state from 0 to that", own);
  for (; std::ssize(layers) > wanted; layers.pop_back()) layers.back().skip();
  return layers;
}

Value Decoder::run_blocks(const Scope& model, Value tokens) const {
  Value x = embedding(model, tokens);
  for (const Scope& layer : own_layers(model)) x = block(layer, x);
  return x;
}

void LanguageModel::build(GraphBuilder& graph, const Scope& model) const {
  if (model.has_setting("hidden_state")) {
    return graph.output(select_outputs(run_blocks(model, graph.input(Entry::decode))));
  }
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

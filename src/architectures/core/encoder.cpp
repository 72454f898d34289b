#include "architectures/core/encoder.h"

#include <algorithm>

#include "base/error.h"

namespace inferrel {

void Encoder::build(GraphBuilder& graph, const Scope& model) const {
  const bool embeds = chooses_pooling(model) || !has_classifier(model);
  if (embeds) graph.output(pooled(model, encode(model, graph.input(Entry::text))));

  if (model["cls"].has() && model["cls.output"].has()) {
    graph.output(label_logits(model, summarize(model, encode(model, graph.input(Entry::score)))));
  } else if (embeds) {
    model["cls"].skip();
  } else {
    fail(
        "the model has no usable scoring head, which takes both cls.weight and cls.output.weight (llama.cpp's "
        "converter drops BERT's pooler); use its Hugging Face folder, or convert that with `inferrel convert`");
  }
}

Value Encoder::summarize(const Scope& model, Value x) const {
  // GGUF files do not state it. DistilBERT, known by having no token types, has another than the rest.
  const Activation function = model["token_types"].has() ? Activation::tanh : Activation::relu;
  return activate(linear(model["cls"], pool(x, Pooling::cls), x.width()), function);
}

Value with_token_type(const Scope& model, Value x) {
  const Scope types = model["token_types"];
  if (!types.has()) return x;
  const Matrix table = types.exact_matrix({types.first_extent(), x.width()});
  if (x.builder->entry() == Entry::score && table.outputs() > 1) return x + embed(table, text_numbers(x));
  return x + rows_of(table, 0, 1).tensor.floats();
}

void map_encoder(FolderView& folder) {
  folder.assume({{"layer_norm_eps", 1e-12}});
  folder.require("is_decoder", false);
  folder.drop({"^cls", "^lm_head"});  // pre-training heads
  // The pooler is the first half of a classifier, and means nothing alone.
  if (!folder.tensors().contains("classifier.weight")) folder.drop({"pooler"});
  folder.rename({{"^bert", ""},
                 {"gamma", "weight"},
                 {"beta", "bias"},
                 {"embeddings.word_embeddings", "token_embd"},
                 {"embeddings.position_embeddings", "position_embd"},
                 {"embeddings.token_type_embeddings", "token_types"},
                 {"embeddings.LayerNorm", "token_embd_norm"},
                 {"encoder.layer", "blk"},
                 {"attention.self.query", "attn_q"},
                 {"attention.self.key", "attn_k"},
                 {"attention.self.value", "attn_v"},
                 {"attention.output.dense", "attn_output"},
                 {"attention.output.LayerNorm", "attn_output_norm"},
                 {"pooler.dense", "cls"},
                 {"classifier.dense", "cls"},
                 {"classifier.out_proj", "cls.output"},
                 {"classifier", "cls.output"}});
  map_standard(folder);
  folder.set("attention.causal", false);
  const int64_t types = folder.config().integer("type_vocab_size", 2);
  folder.set("tokenizer.ggml.token_type_count", std::max<int64_t>(types, 1));  // llama.cpp refuses 0
  if (types > 0 && !folder.tensors().contains("token_types.weight")) {
    fail("tensor {} is missing; get a complete copy of the model", folder.stored_name("token_types.weight"));
  }
}

}  // namespace inferrel

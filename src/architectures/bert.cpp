// BERT: attention in both directions, with a layer norm after each residual sum.

#include "architectures/core/registry.h"
#include "layers/layers.h"

namespace inferrel {
namespace {

class Bert : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.embed_text = true};

  void build(GraphBuilder& graph, const Scope& root) const override {
    const Scope model = root.with_biases();
    const Value tokens = graph.input(Entry::text);
    Value x = token_embedding(model, tokens);
    // A lone text is all of the first type.
    Floats first_type = model["token_types"].floats({model["token_types"].first_extent(), x.width()});
    first_type.resize(x.width());
    x = layer_norm(model["token_embd_norm"], x + first_type + position_embedding(model, tokens));
    for (const Scope& layer : model.layers()) x = post_norm_block(layer, x);
    graph.output(pooled(model, x));
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"layer_norm_eps", 1e-12}});
    folder.require("position_embedding_type", "absolute");
    folder.require("is_decoder", false);
    folder.drop({"pooler", "^cls"});  // pre-training heads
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
                   {"intermediate.dense", "ffn_up"},
                   {"output.dense", "ffn_down"},
                   {"output.LayerNorm", "layer_output_norm"}});
    map_standard(folder);
    folder.set("attention.causal", false);
    folder.set("tokenizer.ggml.token_type_count", folder.config().integer("type_vocab_size", 2));
  }
};

REGISTER_ARCHITECTURE(Bert, {.name = "bert", .hf = {"BertModel", "BertForMaskedLM", "BertForPreTraining"}});

}  // namespace
}  // namespace inferrel

// BERT, and with it RoBERTa, XLM-R, CamemBERT and DistilBERT: learned positions, and a layer norm after each sum.

#include "architectures/core/encoder.h"

namespace inferrel {
namespace {

/// RoBERTa counts positions from after its padding token. GGUF drops the rows before.
void drop_padding_positions(FolderView& folder) {
  const int64_t rows = folder.size("max_position_embeddings");
  const int64_t first = checked_size("pad_token_id + 1", folder.config().integer("pad_token_id", 1) + 1);
  const int64_t count = checked_size("max_position_embeddings, less the padding,", rows - first);
  folder.set("context_length", count);
  folder.transform({"position_embd"}, [&](const Tensor& table) {
    const Shape shape{rows, folder.size("hidden_size")};
    expect_shape(table, shape);
    return rows_of({{}, reshape(table, shape)}, first, count).tensor;
  });
}

void map_distilled(FolderView& folder) {
  folder.assume({{"type_vocab_size", 0}});
  folder.alias({{"hidden_size", "dim"},
                {"intermediate_size", "hidden_dim"},
                {"num_hidden_layers", "n_layers"},
                {"num_attention_heads", "n_heads"},
                {"hidden_act", "activation"}});
  folder.drop({"vocab_transform", "vocab_layer_norm", "vocab_projector"});  // the pre-training head
  folder.rename({{"^distilbert", ""},
                 {"^transformer.layer", "blk"},
                 {"attention.q_lin", "attn_q"},
                 {"attention.k_lin", "attn_k"},
                 {"attention.v_lin", "attn_v"},
                 {"attention.out_lin", "attn_output"},
                 {"sa_layer_norm", "attn_output_norm"},
                 {"ffn.lin1", "ffn_up"},
                 {"ffn.lin2", "ffn_down"},
                 {"output_layer_norm", "layer_output_norm"},
                 {"pre_classifier", "pooler.dense"}});
}

class Bert : public Encoder {
  Value encode(const Scope& root, Value tokens) const override {
    const Scope model = root.with_biases();
    Value x = layer_norm(model["token_embd_norm"], typed_embedding(model, tokens) + position_embedding(model, tokens));
    for (const Scope& layer : model.layers()) x = post_norm_block(layer, x);
    return x;
  }

  void map_folder(FolderView& folder) const override {
    // The oldest folders have no `model_type`.
    const std::string type = folder.config().string("model_type", folder.config().strings("architectures")[0]);
    folder.require("position_embedding_type", "absolute");
    if (type == "distilbert" || type.starts_with("Distil")) map_distilled(folder);
    folder.rename({{"^roberta", ""}});
    map_encoder(folder);
    folder.rename(
        {{"intermediate.dense", "ffn_up"}, {"output.dense", "ffn_down"}, {"output.LayerNorm", "layer_output_norm"}});
    if (type.find("oberta") != type.npos || type.find("amembert") != type.npos) drop_padding_positions(folder);
  }
};

REGISTER_ARCHITECTURE(Bert,
                      {.name = "bert",
                       .hf = {"BertModel", "BertForMaskedLM", "BertForPreTraining", "BertForSequenceClassification",
                              "RobertaModel", "RobertaForMaskedLM", "RobertaForSequenceClassification",
                              "XLMRobertaModel", "XLMRobertaForMaskedLM", "XLMRobertaForSequenceClassification",
                              "CamembertModel", "CamembertForMaskedLM", "CamembertForSequenceClassification",
                              "DistilBertModel", "DistilBertForMaskedLM", "DistilBertForSequenceClassification"}});

}  // namespace
}  // namespace inferrel

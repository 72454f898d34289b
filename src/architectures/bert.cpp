// BERT, and with it RoBERTa, XLM-R, CamemBERT and DistilBERT: learned positions, and a layer norm after each sum.

#include "architectures/bert.h"

#include <algorithm>

#include "architectures/core/folder_settings.h"
#include "base/error.h"

namespace inferrel {
namespace {

/// RoBERTa counts positions from after its padding token. GGUF drops the rows before.
void drop_padding_positions(FolderView& folder) {
  const int64_t rows = folder.size("max_position_embeddings");
  const int64_t first =
      checked_size("pad_token_id + 1", std::min(folder.config().integer("pad_token_id", 1), kLargestSize) + 1);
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
  Value encode(const Scope& model, Value tokens) const override { return bert(model, tokens); }

  void map_folder(FolderView& folder) const override {
    // The oldest folders have no `model_type`.
    const std::string type = folder.config().string("model_type", first_class(folder));
    if (type == "distilbert" || type.starts_with("Distil")) map_distilled(folder);
    const bool is_roberta = type.find("oberta") != type.npos || type.find("amembert") != type.npos;
    is_roberta ? map_roberta(folder) : map_bert(folder);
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

Value bert_on_vectors(const Scope& root, Value vectors) {
  const Scope model = root.with_biases();
  Value x = layer_norm(model["token_embd_norm"], with_token_type(model, vectors) + position_embedding(model, vectors));
  for (const Scope& layer : model.layers()) x = post_norm_block(layer, x);
  return x;
}

void map_bert(FolderView& folder) {
  folder.require("position_embedding_type", "absolute");
  folder.drop({"token_type_ids"});
  folder.rename({{"^roberta", ""}});
  map_encoder(folder);
  folder.rename(
      {{"intermediate.dense", "ffn_up"}, {"output.dense", "ffn_down"}, {"output.LayerNorm", "layer_output_norm"}});
}

void map_roberta(FolderView& folder) {
  map_bert(folder);
  drop_padding_positions(folder);
}

void assume_bert_sizes(FolderView& folder) {
  constexpr int64_t kHeadWidth = 64;
  const auto table = [&](const std::string& module) -> const Tensor& {
    const auto found = folder.tensors().find(module + ".weight");
    if (found == folder.tensors().end()) fail("tensor {}.weight is missing; get a complete copy of the model", module);
    return found->second;
  };
  int64_t layers = 0;
  while (folder.tensors().contains(str("encoder.layer.{}.intermediate.dense.weight", layers))) ++layers;
  const Tensor& places = table("embeddings.position_embeddings");
  folder.assume({{"hidden_size", places.width()},
                 {"max_position_embeddings", places.rows()},
                 {"num_hidden_layers", layers},
                 {"num_attention_heads", places.width() / kHeadWidth},
                 {"intermediate_size", table("encoder.layer.0.intermediate.dense").rows()}});
}

void map_xlm_roberta_tower(FolderView& folder) {
  folder.borrow_tokenizer("FacebookAI/xlm-roberta-base");
  folder.tower("text", "text_config", [&](FolderView& text) {
    assume_bert_sizes(text);
    text.assume({{"layer_norm_eps", 1e-5}});
    map_roberta(text);
  });
  const Metadata& keys = folder.checkpoint().metadata;
  folder.set("context_length", keys.integer(keys.string("general.architecture") + ".text.context_length"));
}

}  // namespace inferrel

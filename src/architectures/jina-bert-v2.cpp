// Jina's second BERT: ALiBi in both directions and a gated MLP. Its model for source code has more norms.

#include "architectures/core/encoder.h"
#include "base/error.h"

namespace inferrel {
namespace {

Value self_attention(const Scope& layer, Value x) {
  const op::Attention core = attention_core(layer, {.causal = false, .alibi = 8});
  Projections heads = project(layer, x, core);
  if (layer["attn_q_norm"].has()) {
    heads.queries = layer_norm(layer["attn_q_norm"], heads.queries);
    heads.keys = layer_norm(layer["attn_k_norm"], heads.keys);
  }
  return linear(layer["attn_output"], attend(layer, core, heads), x.width());
}

Value feed_forward(const Scope& layer, Value x) {
  if (layer["ffn_gate"].has() || !layer["attn_norm_2"].has()) return gated_mlp(layer, x, Activation::gelu);
  // The model with the further norm keeps its gate in the second half, and llama.cpp's converter leaves it there.
  const int64_t width = layer.size("feed_forward_length");
  const Value both = linear(layer["ffn_up"], x, 2 * width);
  const Value gate = activate(slice(both, width, width), activation(layer, Activation::gelu));
  return linear(layer["ffn_down"], gate * slice(both, 0, width), x.width());
}

/// llama.cpp would take the first half for the gate.
void split_up_and_gate(FolderView& folder) {
  const int64_t width = folder.size("intermediate_size");
  const Shape shape{2 * width, folder.size("hidden_size")};
  for (int64_t layer = 0;; ++layer) {
    const auto both = folder.tensors().extract(str("blk.{}.mlp.up_gated_layer.weight", layer));
    if (!both) return;
    expect_shape(both.mapped(), shape);
    const Matrix halves{{}, reshape(both.mapped(), shape)};
    folder.tensors()[str("blk.{}.ffn_up.weight", layer)] = rows_of(halves, 0, width).tensor;
    folder.tensors()[str("blk.{}.ffn_gate.weight", layer)] = rows_of(halves, width, width).tensor;
  }
}

class JinaBertV2 : public Encoder {
  Value encode(const Scope& model, Value tokens) const override {
    Value x = layer_norm(model["token_embd_norm"], typed_embedding(model, tokens));
    for (const Scope& layer : model.layers()) {
      Value attended = layer_norm(layer["attn_output_norm"], x + self_attention(layer.with_biases(), x));
      if (layer["attn_norm_2"].has()) attended = layer_norm(layer["attn_norm_2"], x + attended);
      x = layer_norm(layer["layer_output_norm"], attended + feed_forward(layer, attended));
    }
    return x;
  }

  void map_folder(FolderView& folder) const override {
    folder.require("position_embedding_type", "alibi");
    const bool has_relu = folder.config().string("feed_forward_type") == "reglu";
    if (!has_relu) folder.require("feed_forward_type", "geglu");
    folder.drop({"position_embeddings"});
    map_encoder(folder);
    folder.set("inferrel.activation", has_relu ? "relu" : "gelu");
    folder.rename({{"attention.self.layer_norm_q", "attn_q_norm"},
                   {"attention.self.layer_norm_k", "attn_k_norm"},
                   {"layer_norm_1", "attn_norm_2"},
                   {"mlp.gated_layers", "ffn_up"},
                   {"mlp.wo", "ffn_down"},
                   {"mlp.down_layer", "ffn_down"},
                   {"mlp.layernorm", "layer_output_norm"},
                   {"layer_norm_2", "layer_output_norm"}});
    split_up_and_gate(folder);
  }
};

REGISTER_ARCHITECTURE(JinaBertV2,
                      {.name = "jina-bert-v2",
                       .hf = {"JinaBertModel", "JinaBertForMaskedLM", "JinaBertForSequenceClassification"}});

}  // namespace
}  // namespace inferrel

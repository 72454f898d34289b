// ModernBERT: RoPE, norms before each branch, a gated MLP, and two sliding layers after each full one.

#include "architectures/core/encoder.h"

namespace inferrel {
namespace {

class ModernBert : public Encoder {
  Value encode(const Scope& model, Value tokens) const override {
    const AttentionOptions options{.rope = RopePairs::halves,
                                   .causal = false,
                                   .window_period = 3,
                                   .full_layer_first = true,
                                   .window_rope_base = 10000};
    const Activation function = activation(model, Activation::gelu, "hidden_activation");
    Value x = layer_norm(model["token_embd_norm"], token_embedding(model, tokens));
    for (const Scope& layer : model.layers()) {
      x += attention(layer, layer.layer() == 0 ? x : layer_norm(layer["attn_norm"], x), options);
      x += gated_mlp(layer, layer_norm(layer["ffn_norm"], x), function);
    }
    return layer_norm(model["output_norm"], x);
  }

  Value summarize(const Scope& model, Value x) const override {
    x = pool(x, model.string("classifier.pooling", "mean") == "cls" ? Pooling::cls : Pooling::mean);
    x = activate(linear(model["cls"], x, x.width()), activation(model, Activation::gelu, "classifier.activation"));
    return layer_norm(model["cls.norm"], x);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"norm_eps", 1e-5},
                   {"hidden_activation", "gelu"},
                   {"local_attention", 128},
                   {"global_rope_theta", 160000.0},
                   {"classifier_pooling", "cls"}});
    folder.alias({{"layer_norm_eps", "norm_eps"},
                  {"hidden_act", "hidden_activation"},
                  {"sliding_window", "local_attention"},
                  {"sliding_window_pattern", "global_attn_every_n_layers"},
                  {"rope_theta", "global_rope_theta"}});
    // Sliding layers are never scaled here, and the older form would scale them too.
    for (const char* key :
         {"rope_parameters.sliding_attention.rope_type", "rope_scaling.rope_type", "rope_scaling.type"})
      folder.require(key, "default");
    if (folder.config().string("classifier_pooling") != "cls") folder.require("classifier_pooling", "mean");
    folder.drop({"^decoder"});
    if (!folder.tensors().contains("classifier.weight")) folder.drop({"^head"});  // it served pre-training
    folder.rename({{"embeddings.tok_embeddings", "token_embd"},
                   {"embeddings.norm", "token_embd_norm"},
                   {"attn.Wqkv", "attn_qkv"},
                   {"attn.Wo", "attn_output"},
                   {"mlp_norm", "ffn_norm"},
                   {"mlp.Wi", "ffn_up"},
                   {"mlp.Wo", "ffn_down"},
                   {"final_norm", "output_norm"},
                   {"^head.dense", "cls"},
                   {"^head.norm", "cls.norm"},
                   {"^classifier", "cls.output"}});
    map_standard(folder);
    map_rope(folder, "rope_parameters.full_attention.");
    folder.set("attention.causal", false);
    folder.copy({{"rope.freq_base_swa", "local_rope_theta"},
                 {"rope.freq_base_swa", "rope_parameters.sliding_attention.rope_theta"},
                 {"hidden_activation", "hidden_activation"},
                 {"inferrel.classifier.pooling", "classifier_pooling"},
                 {"inferrel.classifier.activation", "classifier_activation"}});
  }
};

REGISTER_ARCHITECTURE(ModernBert,
                      {.name = "modern-bert",
                       .hf = {"ModernBertModel", "ModernBertForMaskedLM", "ModernBertForSequenceClassification"}});

}  // namespace
}  // namespace inferrel

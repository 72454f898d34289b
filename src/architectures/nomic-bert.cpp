#include "architectures/nomic-bert.h"

namespace inferrel {

Value NomicBert::feed_forward(const Scope& layer, Value x) const { return gated_mlp(layer, x, Activation::silu); }

Value NomicBert::encode(const Scope& model, Value tokens) const {
  Value x = layer_norm(model["token_embd_norm"], typed_embedding(model, tokens));
  for (const Scope& layer : model.layers()) {
    x = post_norm_block(layer, x, {.rope = RopePairs::halves, .causal = false},
                        [&](Value y) { return feed_forward(layer, y); });
  }
  return x;
}

void NomicBert::map_folder(FolderView& folder) const {
  for (const char* key : {"causal", "prenorm", "parallel_block", "use_rms_norm", "rotary_emb_interleaved"}) {
    folder.require(key, false);
  }
  folder.require("rotary_emb_scale_base", int64_t{0});
  // The authors' own class has GPT-2's names. It rescales RoPE only past the positions that it was trained on.
  folder.alias({{"hidden_size", "n_embd"},
                {"intermediate_size", "n_inner"},
                {"num_hidden_layers", "n_layer"},
                {"num_attention_heads", "n_head"},
                {"max_position_embeddings", "n_positions"},
                {"max_position_embeddings", "max_trained_positions"},
                {"layer_norm_eps", "layer_norm_epsilon"},
                {"rope_theta", "rotary_emb_base"},
                {"partial_rotary_factor", "rotary_emb_fraction"},
                {"hidden_act", "activation_function"}});
  folder.assume({{"rope_theta", 1000.0}});
  folder.rename({{"^nomic_bert", ""},
                 {"emb_ln", "token_embd_norm"},
                 {"encoder.layers", "blk"},
                 {"attn.Wqkv", "attn_qkv"},
                 {"attn.out_proj", "attn_output"},
                 {"norm1", "attn_output_norm"},
                 {"mlp.fc11", "ffn_up"},
                 {"mlp.fc12", "ffn_gate"},
                 {"mlp.fc2", "ffn_down"},
                 {"norm2", "layer_output_norm"}});
  map_encoder(folder);
  if (folder.config().string("hidden_act", "") == "swiglu") folder.set("inferrel.activation", "silu");
}

REGISTER_ARCHITECTURE(NomicBert,
                      {.name = "nomic-bert",
                       .hf = {"NomicBertModel", "NomicBertForMaskedLM", "NomicBertForSequenceClassification"}});

}  // namespace inferrel

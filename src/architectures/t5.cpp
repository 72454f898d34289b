// T5, Flan-T5, mT5 and UMT5: an encoder and a decoder, which know positions only as a learned bias by distance.

#include "architectures/t5.h"

#include <cmath>

#include "base/error.h"

namespace inferrel {
namespace {

/// Near distances have a bucket each, and far ones share buckets that widen up to `reach`.
int64_t bucket_of(int64_t distance, int64_t buckets, int64_t reach) {
  const int64_t exact = buckets / 2;
  if (distance < exact) return distance;
  // In F32, as in training: some distances fall exactly on a bucket's edge.
  const float share = std::log(static_cast<float>(distance) / static_cast<float>(exact)) /
                      static_cast<float>(std::log(static_cast<double>(reach) / static_cast<double>(exact)));
  return std::min(buckets - 1, exact + static_cast<int64_t>(share * static_cast<float>(buckets - exact)));
}

/// A layer without a bias of its own uses that of the first.
Value self_attention(const Scope& layer, const Scope& first_layer, Value x, bool causal) {
  const int64_t heads = layer.size("attention.head_count");
  const int64_t buckets = layer.size("attention.relative_buckets_count");
  const int64_t reach = layer.size("attention.relative_max_distance", 128);
  const Floats table = (layer["attn_rel_b"].has() ? layer : first_layer)["attn_rel_b"].floats({buckets, heads});
  if (buckets < 4 || reach <= buckets / 2 || reach > 4096) {
    fail("{} position buckets cannot cover a distance of {}; check the model's configuration", buckets, reach);
  }
  AttentionOptions options{.causal = causal, .scale = 1, .output = "attn_o"};
  for (int64_t head = 0; head < heads; ++head) {
    for (int64_t ahead = -reach; ahead <= reach; ++ahead) {
      const int64_t bucket = causal ? bucket_of(std::max<int64_t>(0, -ahead), buckets, reach)
                                    : bucket_of(std::abs(ahead), buckets / 2, reach) + (ahead > 0 ? buckets / 2 : 0);
      options.distance_bias.push_back(table[bucket * heads + head]);
    }
  }
  return attention(layer, rms_norm(layer["attn_norm"], x), options);
}

Value feed_forward(const Scope& layer, Value x) {
  x = rms_norm(layer["ffn_norm"], x);
  return layer["ffn_gate"].has() ? gated_mlp(layer, x, Activation::gelu_tanh) : mlp(layer, x, Activation::relu);
}

op::Attention cross_heads(GraphBuilder& graph, const Scope& layer) {
  op::Attention heads = attention_core(layer, {.causal = false, .scale = 1});
  heads.window = 0;  // which could leave a query no key at all
  heads.state =
      graph.state({layer["cross"].name(), StateSpec::encoded, heads.kv_heads, heads.key_width, heads.value_width});
  return heads;
}

class T5 : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.generate = true};

  void build(GraphBuilder& graph, const Scope& model) const override {
    if (chooses_pooling(model)) graph.output(pooled(model, t5_encode(model, graph.input(Entry::text))));

    const std::vector<Scope> decoder = model["dec"].layers("decoder_block_count", model.size("block_count"));
    Value x = t5_encode(model, graph.input(Entry::encode));
    for (const Scope& layer : decoder) {
      const op::Attention cross = cross_heads(graph, layer);
      remember(cross.state, linear(layer["cross_attn_k"], x, cross.kv_heads * cross.key_width),
               linear(layer["cross_attn_v"], x, cross.kv_heads * cross.value_width));
    }

    x = token_embedding(model, graph.input(Entry::decode));
    for (const Scope& layer : decoder) {
      layer["cross_attn_rel_b"].skip();  // in the first checkpoints, but never used
      x += self_attention(layer, decoder[0], x, true);
      const op::Attention cross = cross_heads(graph, layer);
      const Value queries =
          linear(layer["cross_attn_q"], rms_norm(layer["cross_attn_norm"], x), cross.heads * cross.key_width);
      x += linear(layer["cross_attn_o"], attend(cross, queries), x.width());
      x += feed_forward(layer, x);
    }
    x = rms_norm(model["dec.output_norm"], select_outputs(x));
    const bool scaled = model.flag("scale_decoder_outputs", !model["output"].has());
    graph.output(output_head(model, x * (scaled ? 1 / std::sqrt(x.width()) : 1)));
  }

  void map_folder(FolderView& folder) const override { map_t5(folder); }
};

REGISTER_ARCHITECTURE(T5, {.name = "t5",
                           .hf = {"T5ForConditionalGeneration", "T5WithLMHeadModel", "MT5ForConditionalGeneration",
                                  "UMT5ForConditionalGeneration"}});

}  // namespace

Value t5_encode(const Scope& model, Value tokens) {
  const std::vector<Scope> layers = model["enc"].layers();
  Value x = token_embedding(model, tokens);
  for (const Scope& layer : layers) {
    x += self_attention(layer, layers[0], x, false);
    x += feed_forward(layer, x);
  }
  return rms_norm(model["enc.output_norm"], x);
}

void map_t5(FolderView& folder) {
  const Metadata& config = folder.config();
  const std::string type = config.string("model_type", "t5");
  if (type == "mt5") folder.assume({{"scale_decoder_outputs", false}});
  const std::string form = config.string("feed_forward_proj", type.ends_with("mt5") ? "gated-gelu" : "relu");
  folder.assume({{"dense_act_fn", form == "gated-gelu" ? "gelu_new" : form.substr(form.find('-') + 1)},
                 {"scale_decoder_outputs", config.flag("tie_word_embeddings", true)},
                 {"relative_attention_num_buckets", 32},
                 {"n_positions", 512}});
  folder.alias({{"hidden_size", "d_model"},
                {"head_dim", "d_kv"},
                {"intermediate_size", "d_ff"},
                {"num_hidden_layers", "num_layers"},
                {"num_attention_heads", "num_heads"},
                {"max_position_embeddings", "n_positions"},
                {"rms_norm_eps", "layer_norm_epsilon"},
                {"hidden_act", "dense_act_fn"}});
  folder.copy({{"decoder_block_count", "num_decoder_layers"},
               {"decoder_start_token_id", "pad_token_id"},
               {"decoder_start_token_id", "decoder_start_token_id"},
               {"attention.relative_buckets_count", "relative_attention_num_buckets"},
               {"inferrel.attention.relative_max_distance", "relative_attention_max_distance"},
               {"inferrel.scale_decoder_outputs", "scale_decoder_outputs"}});
  if (folder.tensors().contains("shared.weight")) folder.drop({"embed_tokens"});
  folder.drop({"decoder.embed_tokens"});
  folder.rename({{"layer.1.layer_norm", "cross_attn_norm"}, {"layer.2", "layer.1"}}, "^decoder");
  folder.rename({{"^shared", "token_embd"},
                 {"^encoder.embed_tokens", "token_embd"},
                 {"^encoder", "enc"},
                 {"^decoder", "dec"},
                 {"block", "blk"},
                 {"final_layer_norm", "output_norm"},
                 {"layer.0.layer_norm", "attn_norm"},
                 {"layer.0.SelfAttention.q", "attn_q"},
                 {"layer.0.SelfAttention.k", "attn_k"},
                 {"layer.0.SelfAttention.v", "attn_v"},
                 {"layer.0.SelfAttention.o", "attn_o"},
                 {"layer.0.SelfAttention.relative_attention_bias", "attn_rel_b"},
                 {"layer.1.EncDecAttention.q", "cross_attn_q"},
                 {"layer.1.EncDecAttention.k", "cross_attn_k"},
                 {"layer.1.EncDecAttention.v", "cross_attn_v"},
                 {"layer.1.EncDecAttention.o", "cross_attn_o"},
                 {"layer.1.EncDecAttention.relative_attention_bias", "cross_attn_rel_b"},
                 {"layer.1.layer_norm", "ffn_norm"},
                 {"layer.1.DenseReluDense.wi_0", "ffn_gate"},
                 {"layer.1.DenseReluDense.wi_1", "ffn_up"},
                 {"layer.1.DenseReluDense.wi", "ffn_up"},
                 {"layer.1.DenseReluDense.wo", "ffn_down"}});
  map_standard(folder);
}

}  // namespace inferrel

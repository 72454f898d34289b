// MuQ-MuLan: MuQ hears clips of ten seconds, and XLM-R with some further layers reads texts.

#include "architectures/bert.h"
#include "architectures/muq.h"
#include "base/error.h"

namespace inferrel {
namespace {

constexpr double kEpsilon = 1e-5;

/// Scores are cosines, times 8.
Value cosine_attention(const Scope& layer, Value x) {
  op::Attention core = attention_core(layer, {.causal = false, .scale = 8});
  const int64_t inner = core.heads * core.key_width;
  const auto scaled = [&](Value y, std::string_view scale) {
    return normalize(y, {NormKind::l2, core.key_width, 1e-24F, layer.floats({core.key_width}, scale)});
  };
  const Value queries = scaled(linear(layer["attn_q"], x, inner), "attn_q_scale");
  const Value keys = scaled(linear_half(layer["attn_kv"], x, inner, 0), "attn_k_scale");
  const Value values = linear_half(layer["attn_kv"], x, inner, 1);
  return linear(layer["attn_output"], attend(std::move(core), queries, keys, values), x.width());
}

Value adapter_block(const Scope& layer, Value x) {
  x += cosine_attention(layer, layer_norm_with(kEpsilon, layer["attn_norm"], x));
  const Value y = layer_norm_with(kEpsilon, layer["ffn_norm"], x);
  const int64_t inner = layer.size("feed_forward_length");
  const Value gate = activate(linear_half(layer["ffn_up"], y, inner, 1), Activation::gelu);
  return x + linear(layer["ffn_down"], gate * linear_half(layer["ffn_up"], y, inner, 0), x.width());
}

void map_adapter_layers(FolderView& folder) {
  const int64_t width = folder.size("dim");
  folder.assume({{"heads", int64_t{8}}, {"dim_head", int64_t{64}}, {"ff_mult", int64_t{4}}});
  folder.set("feed_forward_length", width * folder.size("ff_mult") * 2 / 3);
  folder.copy({{"embedding_length", "dim"},
               {"block_count", "tf_depth"},
               {"attention.head_count", "heads"},
               {"attention.key_length", "dim_head"}});
  // A layer's number may look like a part's, so each is renamed in full.
  for (int64_t layer = 0; layer < std::min(folder.size("tf_depth"), kMostLayers); ++layer) {
    for (const auto& [from, to] : FolderView::Pairs{{"0.norm.learned_gamma", "attn_norm.weight"},
                                                    {"0.to_q", "attn_q"},
                                                    {"0.to_kv", "attn_kv"},
                                                    {"0.q_scale", "attn_q_scale"},
                                                    {"0.k_scale", "attn_k_scale"},
                                                    {"0.to_out.0", "attn_output"},
                                                    {"1.0.learned_gamma", "ffn_norm.weight"},
                                                    {"1.1", "ffn_up"},
                                                    {"1.4", "ffn_down"}}) {
      folder.rename({{str("^layers.{}.{}", layer, from), str("blk.{}.{}", layer, to)}});
    }
  }
}

class MuqMulan : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.embed_text = true, .embed_audio = true};

  void build(GraphBuilder& graph, const Scope& root) const override {
    const Scope model = root.with_biases();
    const int64_t width = model.size("embedding_length");
    // The projection is linear, so it may follow the mean.
    const Value heard = pool(muq_states(root.tower("muq"), graph.input(Entry::audio)).back(), Pooling::mean);
    const Value projected = linear(model["audio_proj"], heard, model.size("audio_length"));
    graph.output(unit_length(linear(model["audio_latent"], projected, width)));

    Value x = bert(root.tower("text"), graph.input(Entry::text));
    for (const Scope& layer : root.tower("adapter").layers()) x = adapter_block(layer, x);
    graph.output(unit_length(linear(model["text_proj"], pool(x, Pooling::mean), width)));
  }

  std::optional<Hearing> hearing(const Scope& model) const override {
    Hearing hearing = muq_hearing(model.tower("muq"));
    hearing.piece_samples =
        std::max(duration_in_samples(model, "clip_seconds", hearing.sample_rate, 10), hearing.fewest_samples);
    hearing.tail = Hearing::wrapped;
    hearing.fewest_samples = ceil_div(hearing.fewest_samples, 2);
    hearing.frame_samples = 0;
    return hearing;
  }

  void map_folder(FolderView& folder) const override {
    constexpr const char* kBackbone = "OpenMuQ/MuQ-large-msd-iter";
    folder.require("audio_model.name", kBackbone);
    folder.require("audio_model.use_layer_idx", int64_t{-1});
    folder.require("audio_transformer.tf_depth", int64_t{0});
    folder.require("text_model.name", "xlm-roberta-base");
    folder.require("mulan.sr", int64_t{24000});
    folder.require("mulan.norm_type", "l2norm");
    folder.set("general.license", kNoncommercialLicence);
    folder.set("inferrel.sample_rate", int64_t{24000});
    folder.copy({{"embedding_length", "mulan.dim_latent"},
                 {"inferrel.audio_length", "audio_transformer.dim"},
                 {"inferrel.clip_seconds", "mulan.clip_secs"}});
    folder.drop({"mulan.audio.aggregator", "mulan.contrast"});
    folder.rename({{"^mulan.audio.model.model", "muq"},
                   {"^mulan.text.model", "text"},
                   {"^mulan.text.transformer", "adapter"},
                   {"^mulan.audio.proj", "audio_proj"},
                   {"^mulan.audio_to_latents", "audio_latent"},
                   {"^mulan.text_to_latents", "text_proj"},
                   // clap.cpp's files have the backbone at the top.
                   {"^conv", "muq.conv"},
                   {"^conformer", "muq.conformer"},
                   {"^frontend", "muq.frontend"}});
    if (!folder.config().contains("muq.config.encoder_dim")) folder.borrow_settings(kBackbone, "muq.config");
    folder.tower("muq", "muq.config", map_muq);
    folder.tower("adapter", "text_transformer", map_adapter_layers);
    map_xlm_roberta_tower(folder);
  }
};

REGISTER_ARCHITECTURE(MuqMulan, {.name = "muq_mulan", .mark = "mulan.dim_latent"});

}  // namespace
}  // namespace inferrel

// MERT, which is HuBERT trained on music: strided convolutions over the waveform, then an encoder.

#include "architectures/mert.h"

#include <cmath>

namespace inferrel {
namespace {

std::vector<Scope> stages(const Scope& model) { return model["frontend"].layers("frontend.block_count"); }

Value waveform_features(const Scope& model, Value x) {
  for (const Scope& stage : stages(model)) {
    const int64_t width = stage.size("frontend.channels");
    x = conv1d(stage["conv"], x, width, {stage.size("frontend.kernels"), stage.size("frontend.strides")});
    if (const Scope norm = stage["norm"]; stage.layer() == 0) {
      x = normalize_over_time(x, {1e-5F, norm.floats({width}), norm.floats({width}, "bias")});
    }
    x = activate(x, activation(model, Activation::gelu, "frontend.activation"));
  }
  return x;
}

Value positional_convolution(const Scope& model, Value x) {
  const int64_t size = model.size("position.kernel");
  const Window centred{.size = size, .pad_before = size / 2, .pad_after = (size - 1) / 2};
  x = conv1d(model["position"], x, x.width(), centred, model.divisor("position.groups", x.width(), "embedding_length"));
  return activate(x, activation(model, Activation::gelu, "frontend.activation"));
}

Value pre_norm_block(const Scope& layer, Value x) {
  x += attention(layer, layer_norm(layer["attn_output_norm"], x), {.causal = false});
  return x + mlp(layer, layer_norm(layer["layer_output_norm"], x), Activation::gelu);
}

/// The positional convolution is stored as a direction, and a length for each tap.
void fold_weight_norm(Checkpoint::Tensors& tensors) {
  if (!tensors.contains("position.weight_g") || !tensors.contains("position.weight_v")) return;
  const Tensor lengths = tensors.extract("position.weight_g").mapped();
  const Tensor direction = tensors.extract("position.weight_v").mapped();
  expect_shape(lengths, {direction.width()});
  tensors["position.weight"] = compute(direction, direction.shape, [lengths](Floats values) {
    const Floats length = lengths.floats();
    const size_t taps = length.size();
    std::vector<double> squares(taps);
    for (size_t i = 0; i < values.size(); ++i) squares[i % taps] += double{values[i]} * values[i];
    for (size_t i = 0; i < values.size(); ++i)
      values[i] *= length[i % taps] / static_cast<float>(std::sqrt(squares[i % taps]));
    return values;
  });
}

class Mert : public FrameModel {
  std::vector<Value> hidden_states(GraphBuilder& graph, const Scope& model) const override {
    return mert_states(model, graph.input(Entry::audio));
  }

  std::optional<Hearing> hearing(const Scope& model) const override { return mert_hearing(model); }

  void map_folder(FolderView& folder) const override {
    map_mert(folder);
    if (folder.config().string("model_type", "") == "mert_model") folder.set("general.license", kNoncommercialLicence);
  }
};

REGISTER_ARCHITECTURE(Mert, {.name = "mert", .hf = {"MERTModel", "HubertModel"}});

}  // namespace

std::vector<Value> mert_states(const Scope& root, Value samples) {
  const Scope model = root.with_biases();
  Value x = waveform_features(root, samples);
  if (model.flag("projection_norm", true)) x = layer_norm(model["projection_norm"], x);
  x = linear(model["projection"], x, model.size("embedding_length"));
  x += positional_convolution(model, x);
  const bool pre_norm = model.flag("pre_norm", false);
  std::vector<Value> states{pre_norm ? x : layer_norm(model["encoder_norm"], x)};
  for (const Scope& layer : model.layers())
    states.push_back(pre_norm ? pre_norm_block(layer, states.back()) : post_norm_block(layer, states.back()));
  if (pre_norm) states.back() = layer_norm(model["encoder_norm"], states.back());
  return states;
}

Hearing mert_hearing(const Scope& model) {
  const int64_t rate = sample_rate_of(model);
  Hearing hearing{.sample_rate = rate,
                  .piece_samples = duration_in_samples(model, "pass_seconds", rate, 30),
                  .tail = Hearing::shared,
                  .frame_samples = 1,
                  .standardized = model.flag("normalize_input", true)};
  for (const Scope& stage : stages(model)) {
    hearing.fewest_samples += (stage.size("frontend.kernels") - 1) * hearing.frame_samples;
    hearing.frame_samples =
        checked_size("conv_stride, all told,", hearing.frame_samples * stage.size("frontend.strides"));
  }
  return hearing;
}

void map_mert(FolderView& folder) {
  const Metadata& config = folder.config();
  folder.require("feat_extract_norm", "group");
  for (const char* key : {"feature_extractor_cqt", "deepnorm", "conv_pos_batch_norm"}) folder.require(key, false);
  folder.set("inferrel.frontend.block_count", std::ssize(config.integers("conv_dim")));
  folder.set("inferrel.sample_rate",
             config.integer("preprocessor_config.sampling_rate", config.integer("sample_rate", 24000)));
  folder.copy({{"inferrel.normalize_input", "preprocessor_config.do_normalize"},
               {"inferrel.frontend.channels", "conv_dim"},
               {"inferrel.frontend.kernels", "conv_kernel"},
               {"inferrel.frontend.strides", "conv_stride"},
               {"inferrel.frontend.activation", "feat_extract_activation"},
               {"inferrel.projection_norm", "feat_proj_layer_norm"},
               {"inferrel.position.kernel", "num_conv_pos_embeddings"},
               {"inferrel.position.groups", "num_conv_pos_embedding_groups"},
               {"inferrel.pre_norm", "do_stable_layer_norm"}});
  folder.drop({"masked_spec_embed"});
  // The short names of clap.cpp's files.
  folder.rename({{"^frontend", "feature_extractor.conv_layers"},
                 {"^projection", "feature_projection"},
                 {"ffn.in", "ffn_up"},
                 {"ffn.out", "ffn_down"}});
  folder.rename({{"feature_extractor.conv_layers", "frontend.blk"},
                 {"frontend.blk.0.layer_norm", "frontend.blk.0.norm"},
                 {"feature_projection.layer_norm", "projection_norm"},
                 {"feature_projection.projection", "projection"},
                 {"encoder.pos_conv_embed.conv", "position"},
                 {"parametrizations.weight.original0", "weight_g"},
                 {"parametrizations.weight.original1", "weight_v"},
                 {"encoder.layer_norm", "encoder_norm"},
                 {"encoder.layers", "blk"},
                 {"attention.q_proj", "attn_q"},
                 {"attention.k_proj", "attn_k"},
                 {"attention.v_proj", "attn_v"},
                 {"attention.out_proj", "attn_output"},
                 {"layer_norm", "attn_output_norm"},
                 {"feed_forward.intermediate_dense", "ffn_up"},
                 {"feed_forward.output_dense", "ffn_down"},
                 {"final_layer_norm", "layer_output_norm"}});
  fold_weight_norm(folder.tensors());
  folder.expect_biases({"conv"}, config.flag("conv_bias", false));
  map_standard(folder);
}

}  // namespace inferrel

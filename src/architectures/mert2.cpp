// MERT 2: ConvNeXt layers shorten a log-mel spectrogram to 25 frames a second, and a Conformer reads the whole song.

#include "architectures/core/audio_model.h"
#include "audio/mel.h"
#include "layers/conformer.h"

namespace inferrel {
namespace {

std::vector<Scope> stages(const Scope& model) {
  return model.with_biases()["subsampler"].layers("subsampler.block_count");
}

Value convnext_layer(const Scope& layer, Value x, double epsilon) {
  const int64_t inner = 4 * x.width();
  Value y = layer_norm_with(epsilon, layer["norm"], depthwise_conv1d(layer["depthwise"], x, 7));
  y = activate(linear(layer["ffn_up"], y, inner), Activation::gelu);
  y = normalize_response(y, {1e-6F, layer["response"].floats({inner}), layer["response"].bias({inner})});
  return x + linear(layer["ffn_down"], y, x.width());
}

Value subsample(const Scope& model, Value x) {
  const double epsilon = model.number("subsampler.epsilon");
  for (const Scope& stage : stages(model)) {
    const int64_t width = stage.size("subsampler.channels");
    if (stage.layer() > 0 || width != x.width()) {
      const Window pairs{.size = 2, .stride = stage.layer() > 0 ? 2 : 1};
      x = conv1d(stage["conv"], layer_norm_with(epsilon, stage["norm"], x), width, pairs);
    }
    for (const Scope& layer : stage.layers("subsampler.depths")) x = convnext_layer(layer, x, epsilon);
  }
  return x;
}

LogMel spectrogram(const Scope& model) {
  const Scope mel = model["mel"];
  const int64_t size = model.size("mel.fft_size");
  const int64_t bands = model.size("mel.bands");
  Floats scales = mel.floats({bands}, "deviations");
  Floats offsets = mel.floats({bands}, "means");
  for (int64_t band = 0; band < bands; ++band) {
    scales[band] = 1 / std::max(scales[band], 1e-5F);
    offsets[band] *= -scales[band];
  }
  return {mel.floats({size}, "window"), model.size("mel.hop"), mel.floats({size / 2 + 1, bands}, "filters"), scales,
          offsets};
}

class Mert2 : public FrameModel {
  std::vector<Value> hidden_states(GraphBuilder& graph, const Scope& model) const override {
    std::vector<Value> states{subsample(model, graph.input(Entry::audio, model.size("mel.bands")))};
    for (const Scope& layer : model.layers())
      states.push_back(conformer_block(layer, states.back(), {Activation::gelu}));
    return states;
  }

  std::optional<Hearing> hearing(const Scope& model) const override {
    const LogMel mel = spectrogram(model);
    const int64_t rate = sample_rate_of(model);
    int64_t frame = mel.hop;
    for (size_t stage = 1; stage < stages(model).size(); ++stage) frame = checked_size("samples in a frame", 2 * frame);
    const int64_t lost = stages(model)[0].size("subsampler.channels") == std::ssize(mel.bands) ? 0 : mel.hop;
    return Hearing{
        .sample_rate = rate,
        .piece_samples = duration_in_samples(model, "pass_seconds", rate, 360),
        .tail = Hearing::shared,
        .fewest_samples = std::max(mel.fewest_samples(), frame + lost),
        .frame_samples = frame,
        .features = [mel](std::span<const float> samples) { return mel(samples, std::ssize(samples) / mel.hop); }};
  }

  void map_folder(FolderView& folder) const override {
    folder.require("win_length", folder.size("n_fft"));
    folder.set("general.license", kNoncommercialLicence);
    folder.set("inferrel.subsampler.block_count", std::ssize(folder.config().integers("subsampling_channels")));
    folder.copy({{"inferrel.sample_rate", "sampling_rate"},
                 {"inferrel.pass_seconds", "context_seconds"},
                 {"inferrel.mel.fft_size", "n_fft"},
                 {"inferrel.mel.hop", "hop_length"},
                 {"inferrel.mel.bands", "num_mel_bins"},
                 {"inferrel.subsampler.channels", "subsampling_channels"},
                 {"inferrel.subsampler.depths", "subsampling_depths"},
                 {"inferrel.subsampler.epsilon", "subsampling_layer_norm_eps"},
                 {"inferrel.conv_kernel", "conv_depthwise_kernel_size"},
                 {"rope.freq_base", "rotary_embedding_base"}});
    folder.rename({{"feature_extractor.spectrogram.window", "mel.window"},
                   {"feature_extractor.mel_scale.fb", "mel.filters"},
                   {"feature_extractor.mel_mean", "mel.means"},
                   {"feature_extractor.mel_std", "mel.deviations"},
                   {"subsampling_module", "subsampler.blk"},
                   {"resampling_layer.0", "norm"},
                   {"resampling_layer.2", "conv"},
                   {"convnext_layers", "blk"},
                   {"depthwise_block.1", "depthwise"},
                   {"pointwise_block.0", "norm"},
                   {"pointwise_block.1", "ffn_up"},
                   {"pointwise_block.3", "response"},
                   {"pointwise_block.4", "ffn_down"},
                   {"ffn1_layer_norm", "ffn1.norm"},
                   {"ffn2_layer_norm", "ffn2.norm"},
                   {"w_1", "ffn_up"},
                   {"w_2", "ffn_down"},
                   {"attn_layer_norm", "attn_norm"},
                   {"attn.query_proj", "attn_q"},
                   {"attn.key_proj", "attn_k"},
                   {"attn.value_proj", "attn_v"},
                   {"attn.out_proj", "attn_output"},
                   {"conv_module.layer_norm", "conv.norm"},
                   {"conv_module.conv_block.1", "conv.up"},
                   {"conv_module.conv_block.3", "conv.depthwise"},
                   {"conv_module.conv_block.4.1", "conv.depthwise_norm"},
                   {"conv_module.conv_block.6", "conv.down"},
                   {"final_layer_norm", "layer_output_norm"}});
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(Mert2, {.name = "mert2", .hf = {"MERT2Model"}, .mark = "feature_extractor.mel_std"});

}  // namespace
}  // namespace inferrel

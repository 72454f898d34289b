// MuQ: two residual stages of image convolutions shorten a log-mel spectrogram, and a Conformer follows.

#include "architectures/muq.h"

#include "audio/mel.h"
#include "base/error.h"
#include "layers/conformer.h"

namespace inferrel {
namespace {

constexpr int64_t kStages = 2;  // each halves time and frequency
constexpr int64_t kShrink = 1 << kStages;
constexpr int64_t kKernel = 3;
constexpr int64_t kBands = 128;
constexpr int64_t kFftSize = 2048;
constexpr int64_t kRate = 24000;

op::Linear::Part weights(const Scope& scope, Value x, int64_t width, const Window& window) {
  return {scope.matrix({width, window.taps() * x.width()}), scope.bias({width})};
}

Value convolution(const Scope& scope, Value x, int64_t width, Window window) {
  return convolve(x, weights(scope, x, width, window), window);
}

/// An image of whole lines keeps its rows under this window, so the result stays on its axis and may be added to it.
Value same_convolution(const Scope& scope, Value x, int64_t bands) {
  const Window window{kKernel, 1, 1, 1, bands};
  return x.builder->add(op::Linear{{weights(scope, x, x.width(), window)}, window}, {x.node, kNone, kNone}, x.axis(),
                        x.width());
}

/// A row is one band at one moment, and its columns are the channels.
Value subsample(const Scope& model, Value x) {
  const int64_t channels = model.size("subsampler.channels");
  int64_t bands = kBands;
  for (const Scope& stage : model["subsampler"].layers(kStages)) {
    const Window halving{kKernel, 2, 1, 1, bands};
    const Value inner = activate(convolution(stage["conv1"], x, channels, halving), Activation::relu);
    const Value shortcut = convolution(stage["conv3"], x, channels, halving);
    bands /= 2;
    x = activate(same_convolution(stage["conv2"], inner, bands) + shortcut, Activation::relu);
  }
  return convolution(model["subsampler.output"], x, model.size("embedding_length"), {bands, bands});
}

/// Makes one matrix of a convolution and the batch norm after it. `source` gives the old column of each new one.
void fold_batch_norm(FolderView& folder, const std::string& conv, const std::string& norm, const Shape& shape,
                     const std::function<int64_t(int64_t)>& source) {
  const int64_t outputs = shape[0];
  const Tensor stored = folder.take(conv + ".weight", shape);
  const int64_t inputs = element_count(shape) / outputs;
  Affine terms = take_batch_norm(folder, norm, outputs);
  if (const bool is_depthwise = shape.size() == 2; !is_depthwise) {
    const Floats bias = folder.take(conv + ".bias", {outputs}).floats();
    for (int64_t row = 0; row < outputs; ++row) terms.offsets[row] += terms.scales[row] * bias[row];
  }
  const Tensor weight = map_columns(reshape(stored, {outputs, inputs}), inputs, source);
  folder.tensors()[conv + ".bias"] = make_tensor({outputs}, terms.offsets);
  folder.tensors()[conv + ".weight"] = compute(weight, weight.shape, [scales = terms.scales, inputs](Floats values) {
    for (size_t row = 0; row < scales.size(); ++row) {
      for (float& value : std::span(values).subspan(row * inputs, inputs)) value *= scales[row];
    }
    return values;
  });
}

/// PyTorch has [output, input, frequency, time], and a product takes a window as [time, frequency, input].
void map_subsampler(FolderView& folder) {
  const int64_t channels = folder.size("conv_dim");
  for (int64_t stage = 0; stage < kStages; ++stage) {
    for (const int number : {1, 2, 3}) {
      const int64_t inputs = stage == 0 && number != 2 ? 1 : channels;
      fold_batch_norm(folder, str("subsampler.blk.{}.conv{}", stage, number),
                      str("subsampler.blk.{}.bn{}", stage, number), {channels, inputs, kKernel, kKernel},
                      [inputs](int64_t column) {
                        const int64_t tap = column / inputs;
                        return (column % inputs * kKernel + tap % kKernel) * kKernel + tap / kKernel;
                      });
    }
  }
  const std::string name = "subsampler.output.weight";
  const int64_t bands = kBands / kShrink;
  const Tensor output = folder.take(name, {folder.size("encoder_dim"), channels * bands});
  // Blocks of codes cannot be reordered.
  folder.tensors()[name] =
      map_columns(is_float(output.type) ? output : convert(output, TensorType::f32), output.width(),
                  [=](int64_t column) { return column % channels * bands + column / channels; });
}

class Muq : public FrameModel {
  std::vector<Value> hidden_states(GraphBuilder& graph, const Scope& model) const override {
    return muq_states(model, graph.input(Entry::audio));
  }
  std::optional<Hearing> hearing(const Scope& model) const override { return muq_hearing(model); }
  void map_folder(FolderView& folder) const override { map_muq(folder); }
};

REGISTER_ARCHITECTURE(Muq, {.name = "muq", .mark = "stat.melspec_2048_mean"});

}  // namespace

std::vector<Value> muq_states(const Scope& model, Value levels) {
  const ConformerOptions options{
      .activation = Activation::silu, .rotates_input = true, .normalizes_convolution = false};
  std::vector<Value> states{subsample(model.with_biases(), levels)};
  for (const Scope& layer : model.layers()) states.push_back(conformer_block(layer, states.back(), options));
  states.back() = layer_norm_with(model.number("output_epsilon"), model.with_biases()["output_norm"], states.back());
  return states;
}

Hearing muq_hearing(const Scope& model) {
  const Scope stored = model["mel"];
  const double scale = 1 / model.positive("mel.deviation");
  const LogMel mel(
      stored.has("window") ? stored.floats({kFftSize}, "window") : hann_window(kFftSize), model.size("mel.hop"),
      stored.has("filters") ? stored.floats({kFftSize / 2 + 1, kBands}, "filters")
                            : mel_filters({MelScale::htk, kBands, 0, kRate / 2.0}, kFftSize, kRate),
      Floats(kBands, static_cast<float>(scale)), Floats(kBands, static_cast<float>(-model.number("mel.mean") * scale)));
  return {.sample_rate = kRate,
          .piece_samples = duration_in_samples(model, "pass_seconds", kRate, 30),
          .tail = Hearing::shared,
          .fewest_samples = std::max(mel.fewest_samples(), mel.hop),
          .frame_samples = kShrink * mel.hop,
          .features = [mel](std::span<const float> samples) { return mel(samples, std::ssize(samples) / mel.hop); }};
}

void map_muq(FolderView& folder) {
  folder.require("n_mels", kBands);
  folder.require("label_rate", int64_t{25});
  folder.require("features", Metadata::Strings{"melspec_2048"});
  folder.require("w2v2_config.position_embeddings_type", "rotary");
  folder.assume({{"hop_length", int64_t{240}}, {"w2v2_config.layer_norm_eps", 1e-5}});
  folder.alias({{"hidden_size", "encoder_dim"},
                {"num_hidden_layers", "encoder_depth"},
                {"num_attention_heads", "w2v2_config.num_attention_heads"},
                {"intermediate_size", "w2v2_config.intermediate_size"}});
  if (folder.config().string("w2v2_config.hidden_act") != "silu") folder.require("w2v2_config.hidden_act", "swish");
  folder.set("general.license", kNoncommercialLicence);
  folder.set("inferrel.sample_rate", kRate);
  folder.set("attention.layer_norm_epsilon", 1e-5);  // the settings' own is for the last norm alone
  folder.copy({{"inferrel.output_epsilon", "w2v2_config.layer_norm_eps"},
               {"inferrel.mel.hop", "hop_length"},
               {"inferrel.mel.mean", "stat.melspec_2048_mean"},
               {"inferrel.mel.deviation", "stat.melspec_2048_std"},
               {"inferrel.subsampler.channels", "conv_dim"},
               {"inferrel.conv_kernel", "w2v2_config.conv_depthwise_kernel_size"},
               {"rope.freq_base", "w2v2_config.rotary_embedding_base"}});
  folder.rename({{"^model", ""}});
  // The positional convolution is never applied, and the rest is for training.
  folder.drop(
      {"pos_conv_embed", "embed_positions", "^rvq", "^quantizer_melspec_2048", "^linear", "^recon_proj", "^cls_token"});
  folder.rename({{"^frontend", "mel"},
                 {"^conv.conv", "subsampler.blk"},
                 {"^conv.linear", "subsampler.output"},
                 {"conformer.layer_norm", "output_norm"},
                 {"conformer.layers", "blk"},
                 {"ffn1_layer_norm", "ffn1.norm"},
                 {"ffn2_layer_norm", "ffn2.norm"},
                 {"intermediate_dense", "ffn_up"},
                 {"output_dense", "ffn_down"},
                 {"self_attn_layer_norm", "attn_norm"},
                 {"self_attn.linear_q", "attn_q"},
                 {"self_attn.linear_k", "attn_k"},
                 {"self_attn.linear_v", "attn_v"},
                 {"self_attn.linear_out", "attn_output"},
                 {"conv_module.layer_norm", "conv.norm"},
                 {"conv_module.pointwise_conv1", "conv.up"},
                 {"conv_module.depthwise_conv", "conv.depthwise"},
                 {"conv_module.pointwise_conv2", "conv.down"},
                 {"final_layer_norm", "layer_output_norm"}});
  map_subsampler(folder);
  const Shape taps{folder.size("encoder_dim"), folder.size("w2v2_config.conv_depthwise_kernel_size")};
  for (int64_t layer = 0; layer < folder.size("encoder_depth"); ++layer) {
    fold_batch_norm(folder, str("blk.{}.conv.depthwise", layer), str("blk.{}.conv_module.batch_norm", layer), taps,
                    std::identity());
  }
  map_standard(folder);
}

}  // namespace inferrel

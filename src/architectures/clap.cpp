// CLAP: a Swin transformer looks at ten seconds of log-mel spectrogram, folded into a square, and RoBERTa reads texts.

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "architectures/bert.h"
#include "architectures/core/audio_model.h"
#include "audio/mel.h"
#include "base/error.h"

namespace inferrel {
namespace {

constexpr double kOuterEpsilon = 1e-5;  // the settings' own holds only within blocks

/// The order of a square grid's cells as rows: window by window, once the grid is rolled back by `shift`.
struct Layout {
  int64_t side;
  int64_t window;
  int64_t shift = 0;

  int64_t rows() const { return side * side; }
  /// A row's line and column in the rolled grid.
  std::array<int64_t, 2> rolled(int64_t row) const {
    const int64_t number = row / (window * window);
    return {number / (side / window) * window + row / window % window,
            number % (side / window) * window + row % window};
  }
  int64_t row_of(int64_t line, int64_t column) const {
    line = (line + side - shift) % side;
    column = (column + side - shift) % side;
    return ((line / window * (side / window) + column / window) * window + line % window) * window + column % window;
  }
};

Layout checked_layout(int64_t side, int64_t window) {
  constexpr int64_t kLargestSide = 256;
  if (side == 0 || side % window != 0 || side > kLargestSide)
    fail("a grid of {} cannot be cut into windows of {}; check the model's configuration", side, window);
  return {side, window};
}

Layout first_layout(const Scope& audio) {
  constexpr int64_t kLargestWindow = 16;  // a head's bias grows with its fourth power
  const int64_t size = audio.size("image_size");
  const int64_t patch = audio.size("patch_size");
  return checked_layout(size % patch == 0 ? size / patch : 0, audio.size("window_size", {}, kLargestWindow));
}

/// If the new grid has half the side, each of its rows holds four cells.
Value rearrange(Value x, const Layout& from, const Layout& to) {
  const int64_t merged = from.side / to.side;
  op::Gather rows{.order = {}, .joined = merged * merged};
  for (int64_t row = 0; row < to.rows(); ++row) {
    const auto [line, column] = to.rolled(row);
    for (int64_t part = 0; part < rows.joined; ++part) {
      rows.order.push_back(static_cast<int32_t>(
          from.row_of((line + to.shift) * merged + part % merged, (column + to.shift) * merged + part / merged)));
    }
  }
  return gather(x, std::move(rows));
}

Value window_attention(const Scope& layer, Value x, const Layout& layout, int64_t heads) {
  const int64_t window = layout.window;
  const int64_t size = window * window;
  const int64_t reach = 2 * window - 1;
  const Floats table = layer.floats({reach * reach, heads}, "attn_distances");
  op::BlockAttention core{heads, size, static_cast<float>(std::sqrt(static_cast<double>(heads) / x.width())), {}};
  for (int64_t head = 0; head < heads; ++head) {
    for (int64_t pair = 0; pair < size * size; ++pair) {
      const int64_t query = pair / size;
      const int64_t key = pair % size;
      const int64_t distance =
          (query / window - key / window + window - 1) * reach + query % window - key % window + window - 1;
      core.bias.push_back(table[distance * heads + head]);
    }
  }
  // Rolling puts cells from opposite edges into one window.
  for (int64_t row = 0; layout.shift != 0 && row < layout.rows(); ++row) {
    const auto [line, column] = layout.rolled(row);
    core.regions.push_back(2 * (line >= layout.side - layout.shift) + (column >= layout.side - layout.shift));
  }
  const auto projected = [&](std::string_view name, Value y) { return linear(layer[name], y, x.width()); };
  return projected("attn_output", attend_in_blocks(std::move(core), projected("attn_q", x), projected("attn_k", x),
                                                   projected("attn_v", x)));
}

Value swin_transformer(const Scope& audio, Value patches) {
  Layout layout = first_layout(audio);
  const int64_t patch = audio.size("patch_size");
  const int64_t width = audio.size("embedding_length");
  const Scope first = audio["patch_embd"];
  Matrix weight = first.exact_matrix({width, 1, patch, patch});
  weight.tensor = reshape(weight.tensor, {width, patch * patch});
  Value x = layer_norm_with(kOuterEpsilon, audio["patch_norm"], product(patches, {weight, first.bias({width})}));

  const std::vector<Scope> stages = audio.layers();
  for (const Scope& stage : stages) {
    const int64_t heads = stage.size("attention.head_count");
    for (const Scope& layer : stage.layers("depths")) {
      Layout next = layout;
      next.shift = layer.layer() % 2 == 1 && layout.side > layout.window ? layout.window / 2 : 0;
      if (next.shift != layout.shift) x = rearrange(x, std::exchange(layout, next), next);
      x += window_attention(layer, layer_norm(layer["attn_norm"], x), layout, heads);
      const auto inner =
          static_cast<int64_t>(std::min(audio.positive("mlp_ratio") * static_cast<double>(x.width()), 0x1p62));
      const Value up =
          linear(layer["ffn_up"], layer_norm(layer["ffn_norm"], x), checked_size("mlp_ratio times the width", inner));
      x += linear(layer["ffn_down"], activate(up, activation(audio, Activation::gelu)), x.width());
    }
    if (&stage == &stages.back()) break;
    const Layout next = checked_layout(layout.side % 2 == 0 ? layout.side / 2 : 0, layout.window);
    x = layer_norm_with(kOuterEpsilon, stage["merge_norm"], rearrange(x, std::exchange(layout, next), next));
    x = product(x, {stage["merge"].matrix({x.width() / 2, x.width()})});
  }
  return pool(layer_norm_with(kOuterEpsilon, audio["output_norm"], x), Pooling::mean);
}

Value projection(const Scope& scope, Value x) {
  const int64_t width = scope.size("embedding_length");
  x = activate(linear(scope["linear1"], x, width), activation(scope, Activation::relu));
  return unit_length(linear(scope["linear2"], x, width));
}

/// Turns a piece of a recording into the patches of its image, in the order of the first layout.
struct Patches {
  LogMel mel;
  int64_t samples;
  Layout layout;
  int64_t patch;

  /// The weights of the four frames around a point `after` the second, as in PyTorch's bicubic interpolation.
  static std::array<float, 4> cubic(float after) {
    constexpr float kA = -0.75F;
    const auto near = [](float x) { return ((kA + 2) * x - (kA + 3)) * x * x + 1; };
    const auto far = [](float x) { return ((kA * x - 5 * kA) * x + 8 * kA) * x - 4 * kA; };
    return {far(after + 1), near(after), near(1 - after), far(2 - after)};
  }

  Floats operator()(std::span<const float> piece) const {
    // A short recording is repeated as often as it fits whole.
    Floats filled(std::ssize(piece) < samples ? samples : 0);
    for (size_t at = 0; at + piece.size() <= filled.size(); at += piece.size()) std::ranges::copy(piece, &filled[at]);
    const int64_t frames = samples / mel.hop + 1;
    const Floats levels = mel(filled.empty() ? piece : filled, frames);

    // Time is stretched to fill the image, in which it runs in strips, one under another.
    const int64_t bands = std::ssize(mel.bands);
    const int64_t side = layout.side * patch;
    const int64_t moments = side * side / bands;
    const float step = static_cast<float>(frames - 1) / static_cast<float>(moments - 1);
    Floats patches(side * side);
    for (int64_t moment = 0; moment < moments; ++moment) {
      const float place = step * static_cast<float>(moment);
      const auto before = static_cast<int64_t>(place);
      const std::array<float, 4> weights = cubic(place - static_cast<float>(before));
      std::array<const float*, 4> taps{};
      for (int64_t tap = 0; tap < 4; ++tap)
        taps[tap] = &levels[std::clamp<int64_t>(before - 1 + tap, 0, frames - 1) * bands];
      const int64_t column = moment % side;
      for (int64_t first = 0; first < bands; first += patch) {
        const int64_t row = layout.row_of((moment / side * bands + first) / patch, column / patch);
        float* out = &patches[row * patch * patch + column % patch];
        for (int64_t band = first; band < first + patch; ++band, out += patch)
          *out = taps[0][band] * weights[0] + taps[1][band] * weights[1] + taps[2][band] * weights[2] +
                 taps[3][band] * weights[3];
      }
    }
    return patches;
  }
};

void map_audio(FolderView& folder) {
  folder.require("enable_fusion", false);
  folder.require("patch_embed_input_channels", int64_t{1});
  folder.assume({{"window_size", int64_t{8}},
                 {"num_mel_bins", int64_t{64}},
                 {"spec_size", int64_t{256}},
                 {"patch_size", int64_t{4}},
                 {"patch_embeds_hidden_size", int64_t{96}},
                 {"depths", Metadata::Integers{2, 2, 6, 2}},
                 {"num_attention_heads", Metadata::Integers{4, 8, 16, 32}},
                 {"mlp_ratio", 4.0},
                 {"layer_norm_eps", 1e-5}});
  folder.require("patch_stride", Metadata::Integers(2, folder.size("patch_size")));
  folder.set("block_count", std::ssize(folder.config().integers("depths")));
  folder.copy({{"embedding_length", "patch_embeds_hidden_size"},
               {"attention.head_count", "num_attention_heads"},
               {"attention.layer_norm_epsilon", "layer_norm_eps"},
               {"inferrel.activation", "hidden_act"},
               {"inferrel.depths", "depths"},
               {"inferrel.mlp_ratio", "mlp_ratio"},
               {"inferrel.image_size", "spec_size"},
               {"inferrel.patch_size", "patch_size"},
               {"inferrel.window_size", "window_size"},
               {"inferrel.mel.bands", "num_mel_bins"}});
  const int64_t bands = folder.size("num_mel_bins");
  const Affine norm = take_batch_norm(folder, "batch_norm", bands);
  folder.tensors()["mel.scales"] = make_tensor({bands}, norm.scales);
  folder.tensors()["mel.offsets"] = make_tensor({bands}, norm.offsets);
  folder.drop({"relative_position_index"});
  folder.rename({{"^patch_embed.proj", "patch_embd"},
                 {"^patch_embed.norm", "patch_norm"},
                 {"^norm", "output_norm"},
                 {"blocks", "blk"},
                 {"^layers", "blk"},
                 {"downsample.norm", "merge_norm"},
                 {"downsample.reduction", "merge"},
                 {"layernorm_before", "attn_norm"},
                 {"layernorm_after", "ffn_norm"},
                 {"attention.self.relative_position_bias_table", "attn_distances"},
                 {"attention.self.rel_bias", "attn_distances"},
                 {"attention.self.query", "attn_q"},
                 {"attention.self.key", "attn_k"},
                 {"attention.self.value", "attn_v"},
                 {"attention.output.dense", "attn_output"},
                 {"intermediate.dense", "ffn_up"},
                 {"output.dense", "ffn_down"}});
}

void map_preprocessor(FolderView& folder) {
  // Without the file, these are the published models' settings. With it, they are its class's defaults but for one.
  const bool has_file = folder.config().contains("preprocessor_config.feature_extractor_type");
  const auto copy = [&](std::string_view key, std::string_view setting, const Metadata::Value& usual) {
    const Metadata::Value* value = folder.config().find(str("preprocessor_config.{}", setting));
    folder.set(str("inferrel.{}", key), value ? *value : usual);
  };
  folder.require("preprocessor_config.padding", "repeatpad");
  copy("sample_rate", "sampling_rate", int64_t{48000});
  copy("clip_seconds", "max_length_s", 10.0);
  copy("mel.fft_size", "fft_window_size", int64_t{1024});
  copy("mel.hop", "hop_length", int64_t{480});
  copy("mel.lowest", "frequency_min", has_file ? 0.0 : 50.0);
  copy("mel.highest", "frequency_max", 14000.0);
}

class Clap : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.embed_text = true, .embed_audio = true};

  void build(GraphBuilder& graph, const Scope& root) const override {
    const Scope model = root.with_biases();
    const Scope audio = model.tower("audio");
    const int64_t patch = audio.size("patch_size");
    graph.output(projection(model["audio_proj"], swin_transformer(audio, graph.input(Entry::audio, patch * patch))));

    const Value first = pool(bert(model.tower("text"), graph.input(Entry::text)), Pooling::cls);
    const Value pooler = activate(linear(model["text_pooler"], first, first.width()), Activation::tanh);
    graph.output(projection(model["text_proj"], pooler));
  }

  std::optional<Hearing> hearing(const Scope& model) const override {
    const Scope audio = model.tower("audio");
    const int64_t rate = sample_rate_of(model);
    // The window and the filters are computed, so no tensor vouches for their sizes.
    constexpr int64_t kLargestTransform = 1 << 15;
    constexpr int64_t kMostBands = 512;
    const int64_t size = model.size("mel.fft_size", {}, kLargestTransform);
    const MelBands bands{MelScale::slaney, audio.size("mel.bands", {}, kMostBands), model.number("mel.lowest"),
                         model.number("mel.highest")};
    const Patches patches{
        {hann_window(size), model.size("mel.hop"), mel_filters(bands, size, rate),
         audio["mel"].floats({bands.count}, "scales"), audio["mel"].floats({bands.count}, "offsets")},
        checked_size("clip_seconds, in samples,", duration_in_samples(model, "clip_seconds", rate, 10)),
        first_layout(audio),
        audio.size("patch_size")};
    const int64_t side = audio.size("image_size");
    if (side % bands.count != 0 || bands.count % patches.patch != 0 || patches.samples < size ||
        patches.samples / patches.mel.hop >= side * side / bands.count) {
      fail("the spectrogram does not fit an image of {} by {}; check the model's configuration", side, side);
    }
    return Hearing{.sample_rate = rate,
                   .piece_samples = patches.samples,
                   .tail = Hearing::overlapping,
                   .unit_length = true,
                   .features = patches};
  }

  void map_folder(FolderView& folder) const override {
    folder.rename({{"^audio_model.audio_encoder", "audio"},
                   {"^text_model", "text"},
                   {"^text.pooler.dense", "text_pooler"},
                   {"^audio_projection", "audio_proj"},
                   {"^text_projection", "text_proj"}});
    folder.tower("audio", "audio_config", map_audio);
    folder.tower("text", "text_config", [](FolderView& text) {
      assume_bert_sizes(text);
      map_roberta(text);
    });
    folder.set("context_length", folder.checkpoint().metadata.integer("clap.text.context_length"));
    folder.set("embedding_length", folder.config().integer("projection_dim", 512));
    folder.copy({{"inferrel.activation", "projection_hidden_act"}});
    map_preprocessor(folder);
    folder.set("inferrel.logit_scale", std::exp(double{folder.take("logit_scale_a", {1}).floats()[0]}));
    folder.drop({"logit_scale_t"});
  }
};

REGISTER_ARCHITECTURE(Clap, {.name = "clap", .hf = {"ClapModel"}});

}  // namespace
}  // namespace inferrel

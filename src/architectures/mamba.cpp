// Mamba, whose every layer is a gated selective scan, and FalconMamba, which normalises the scan's inputs.

#include "architectures/core/decoder.h"
#include "layers/state_space.h"

namespace inferrel {
namespace {

Value mixer(const Scope& layer, Value x) {
  const int64_t width = layer.size("ssm.inner_size");
  const int64_t depth = layer.size("ssm.state_size");
  const int64_t rank = layer.size("ssm.time_step_rank");
  const Value with_gate = linear(layer["ssm_in"], x, 2 * width);
  const Value input = scan_convolution(layer, slice(with_gate, 0, width));
  const Value selection = linear(layer["ssm_x"], input, rank + 2 * depth);
  const auto part = [&](int64_t first, int64_t count) {
    if (!layer.flag("ssm.dt_b_c_rms", false)) return slice(selection, first, count);
    const double epsilon = layer.number("ssm.norm_epsilon", layer.number("attention.layer_norm_rms_epsilon"));
    return normalize(slice(selection, first, count), {NormKind::rms, count, static_cast<float>(epsilon)});
  };
  const Value step = activate(linear(layer["ssm_dt"].with_biases(), part(0, rank), width), Activation::softplus);
  const Value scanned =
      selective_scan(layer["ssm"].name(), transpose(layer["ssm_a"].tensor({width, depth}, "")).floats(), input, step,
                     part(rank, depth), part(rank + depth, depth));
  const Value gate = activate(slice(with_gate, width, width), Activation::silu);
  return linear(layer["ssm_out"], (scanned + input * layer["ssm_d"].floats({width}, "")) * gate, x.width());
}

/// The settings of the authors' own library, which rounds the vocabulary up.
void adopt_library_settings(FolderView& folder) {
  folder.require("rms_norm", true);
  folder.require("ssm_cfg.layer", "Mamba1");
  folder.assume({{"pad_vocab_size_multiple", 8.0}});
  const int64_t multiple = folder.size("pad_vocab_size_multiple");
  folder.assume({{"padded_vocab_size", ceil_div(folder.size("vocab_size"), multiple) * multiple}});
  folder.alias({{"hidden_size", "d_model"},
                {"num_hidden_layers", "n_layer"},
                {"vocab_size", "padded_vocab_size"},
                {"state_size", "ssm_cfg.d_state"},
                {"conv_kernel", "ssm_cfg.d_conv"},
                {"expand", "ssm_cfg.expand"},
                {"time_step_rank", "ssm_cfg.dt_rank"}});
}

class Mamba : public Decoder {
  Value block(const Scope& layer, Value x) const override { return x + mixer(layer, rms_norm(layer["attn_norm"], x)); }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    folder.require("hidden_act", "silu");
    folder.assume({{"layer_norm_epsilon", 1e-5}, {"state_size", 16.0}, {"conv_kernel", 4.0}, {"expand", 2.0}});
    folder.alias({{"rms_norm_eps", "layer_norm_epsilon"}});
    if (!config.contains("hidden_size")) adopt_library_settings(folder);
    folder.rename({{"^backbone", "model"},
                   {"embedding", "embeddings"},
                   {"embeddings", "embed_tokens"},
                   {"norm_f", "output_norm"},
                   {"norm", "attn_norm"},
                   {"mixer.in_proj", "ssm_in"},
                   {"mixer.conv1d", "ssm_conv1d"},
                   {"mixer.x_proj", "ssm_x"},
                   {"mixer.dt_proj", "ssm_dt"},
                   {"mixer.A_log", "ssm_a"},
                   {"mixer.D", "ssm_d"},
                   {"mixer.out_proj", "ssm_out"}});
    map_attention_free(folder);
    folder.expect_biases({"ssm_in", "ssm_out"}, config.flag("use_bias", false));
    folder.expect_biases({"ssm_conv1d"}, config.flag("use_conv_bias", true));
    folder.transform({"ssm_a"}, rates_from_logs);
    const int64_t width = folder.size("hidden_size");
    const bool ranked = std::get_if<int64_t>(config.find("time_step_rank")) != nullptr;  // or else "auto"
    folder.set("ssm.time_step_rank", ranked ? folder.size("time_step_rank") : ceil_div(width, 16));
    folder.set("ssm.inner_size", config.integer("intermediate_size", folder.size("expand") * width));
    folder.set("feed_forward_length", int64_t{0});
    folder.copy({{"ssm.state_size", "state_size"}, {"ssm.conv_kernel", "conv_kernel"}});
    const bool falcon = config.strings("architectures")[0] == "FalconMambaForCausalLM";
    folder.set("ssm.dt_b_c_rms", falcon);
    if (falcon) folder.set("inferrel.ssm.norm_epsilon", config.number("mixer_rms_eps", 1e-6));
  }
};

REGISTER_ARCHITECTURE(Mamba,
                      {.name = "mamba", .hf = {"MambaForCausalLM", "MambaLMHeadModel", "FalconMambaForCausalLM"}});

}  // namespace
}  // namespace inferrel

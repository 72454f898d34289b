// BitNet b1.58: Llama with weights of -1, 0 or 1 times a scale, and a norm before the last product of each branch.

#include <algorithm>
#include <array>
#include <cmath>

#include "architectures/core/decoder.h"
#include "architectures/core/folder_settings.h"
#include "base/error.h"

namespace inferrel {
namespace {

Value scaled_linear(const Scope& scope, Value x, int64_t width) {
  const Value result = linear(scope, x, width);
  return scope.has("scale") ? result * scope.floats({1}, "scale")[0] : result;
}

float mean_magnitude(const Floats& values) {
  double sum = 0;
  for (const float value : values) sum += std::abs(value);
  return static_cast<float>(std::max(1e-5, sum / static_cast<double>(values.size())));
}

/// The weights that training kept in full precision, as the model uses them.
Floats rounded(Floats values) {
  const float factor = 1 / mean_magnitude(values);
  for (float& value : values) value = std::clamp(std::nearbyint(value * factor), -1.0F, 1.0F);
  return values;
}

/// Each byte holds a weight from each quarter of the rows, plus one, the first quarter in its lowest two bits.
Tensor unpacked(const Tensor& packed) {
  Tensor view{{4 * packed.rows(), packed.width()}, TensorType::f32, packed.origin, {}};
  view.open = [packed]() -> RowReader {
    return [=, reader = packed.open()](int64_t first, int64_t count, std::byte* out) {
      std::vector<std::byte> bytes(packed.width());
      Floats values(packed.width());
      for (int64_t row = first; row < first + count; ++row, out += values.size() * sizeof(float)) {
        reader(row % packed.rows(), 1, bytes.data());
        std::ranges::transform(bytes, values.begin(), [shift = 2 * (row / packed.rows())](std::byte byte) {
          return static_cast<float>((std::to_integer<int>(byte) >> shift & 3) - 1);
        });
        from_floats(TensorType::f32, values, out);
      }
    };
  };
  return view;
}

/// Weights of -1, 0 and 1 as TQ2_0. A block has two runs of 32 bytes, each with four runs of weights, then its scale.
Tensor in_two_bits(const Tensor& ternary) {
  Tensor view{ternary.shape, TensorType::tq2_0, ternary.origin, {}};
  view.open = [floats = convert(ternary, TensorType::f32)]() -> RowReader {
    return [width = floats.width(), reader = floats.open()](int64_t first, int64_t count, std::byte* out) {
      Floats values(count * width);
      reader(first, count, reinterpret_cast<std::byte*>(values.data()));
      for (auto value = values.begin(); value != values.end();) {
        std::array<std::byte, 64> codes{};
        for (int i = 0; i < 256; ++i, ++value) {
          codes[i / 128 * 32 + i % 32] |= static_cast<std::byte>(*value < 0   ? 0
                                                                 : *value > 0 ? 2
                                                                              : 1)
                                          << (i % 128 / 32 * 2);
        }
        out = std::ranges::copy(codes, out).out;
        from_floats(TensorType::f16, std::array{1.0F}, out);
        out += sizeof(uint16_t);
      }
    };
  };
  return view;
}

/// Leaves each of the layers' matrices as -1, 0 and 1, in two bits if its rows allow, beside its scale.
/// `divides` says that stored scales are inverses.
void map_ternary(Checkpoint::Tensors& tensors, bool divides) {
  for (const auto& [name, stored] : Checkpoint::Tensors(tensors)) {
    if (!name.starts_with("blk.") || !name.ends_with(".weight") || stored.shape.size() != 2) continue;
    Tensor& weight = tensors[name];
    Tensor& scale = tensors[name.substr(0, name.rfind('.')) + ".scale"];
    if (auto stated = tensors.extract(name + "_scale")) {
      scale = divides ? map_values(stated.mapped(), [](float value) { return 1 / value; }) : stated.mapped();
      if (type_info(stored.type).name == "U8") weight = unpacked(stored);
    } else {
      scale = compute(stored, {1}, [](const Floats& values) { return Floats{mean_magnitude(values)}; });
      weight = convert(compute(stored, stored.shape, rounded), stored.type);
    }
    if (weight.width() % type_info(TensorType::tq2_0).block_values == 0) weight = in_two_bits(weight);
  }
}

class BitNet : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    const op::Attention core = attention_core(layer);
    Value normed = rms_norm(layer["attn_norm"], x);
    const Projections projections{scaled_linear(layer["attn_q"], normed, core.heads * core.key_width),
                                  scaled_linear(layer["attn_k"], normed, core.kv_heads * core.key_width),
                                  scaled_linear(layer["attn_v"], normed, core.kv_heads * core.value_width)};
    const Value mixed = attend(layer, core, positioned(layer, projections, core, {.rope = RopePairs::halves}));
    x += scaled_linear(layer["attn_output"], rms_norm(layer["attn_sub_norm"], mixed), x.width());

    normed = rms_norm(layer["ffn_norm"], x);
    const int64_t width = layer.size("feed_forward_length");
    const Value gate = activate(scaled_linear(layer["ffn_gate"], normed, width), activation(layer, Activation::silu));
    const Value hidden = gate * scaled_linear(layer["ffn_up"], normed, width);
    return x + scaled_linear(layer["ffn_down"], rms_norm(layer["ffn_sub_norm"], hidden), x.width());
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    const bool first_class = names_class(folder, "BitnetForCausalLM");
    const bool ternary = first_class || config.string("quantization_config.quant_method", "") == "bitnet";
    const bool divides = config.string("quantization_config.linear_class", "bitlinear") == "bitlinear";
    folder.assume({{"tie_word_embeddings", false}, {"hidden_act", first_class ? "silu" : "relu2"}});
    if (!first_class) folder.assume({{"rope_theta", 500000.0}});
    folder.require("quantization_config.use_rms_norm", false);
    folder.require("weight_bits", 1);
    folder.rename({{"inner_attn_ln", "attn_sub_norm"},
                   {"ffn_layernorm", "ffn_sub_norm"},
                   {"self_attn.attn_sub_norm", "attn_sub_norm"},
                   {"mlp.ffn_sub_norm", "ffn_sub_norm"}});
    if (ternary) {
      folder.require("attention_bias", false);
      folder.forget("quantization_config.");
    }
    map_standard(folder);
    if (ternary) map_ternary(folder.tensors(), divides);
  }
};

REGISTER_ARCHITECTURE(BitNet, {.name = "bitnet", .hf = {"BitNetForCausalLM", "BitnetForCausalLM"}});

}  // namespace
}  // namespace inferrel

// RWKV-6: linear attention with a decay that each token chooses, and a bonus for the present token.

#include <cmath>

#include "architectures/core/decoder.h"
#include "architectures/core/rwkv_mapping.h"
#include "base/error.h"
#include "layers/time_mix.h"
#include "layers/token_shift.h"

namespace inferrel {
namespace {

Value time_mix(const Scope& layer, Value x) {
  const int64_t heads = time_mix_heads(layer, x);
  const auto [queries, keys, values, gate, log_decay] = project_dynamic_blends(layer, x, x.width());
  const Floats bonus = layer["time_mix_first"].floats({heads, x.width() / heads});
  const Value past = recurrence(layer["wkv"].name(), {.key_heads = heads, .value_heads = heads, .reads_first = true},
                                {queries, keys, values, activate(log_decay, Activation::exp)});
  const Value mixed = time_mix_norm(layer, past + values * sum_heads(queries * keys * bonus, heads));
  return linear(layer["time_mix_output"], mixed * activate(gate, Activation::silu), x.width());
}

/// To stay within F16, the residual stream is halved every few layers, and so is all that is added to it afterwards.
void fold_halvings(FolderView& folder, int64_t period) {
  for (int64_t layer = period; layer < std::min(folder.size("num_hidden_layers"), kMostLayers); ++layer) {
    const auto halve = [times = static_cast<int>(layer / period)](Floats values) {
      for (float& value : values) value = std::ldexp(value, -times);
      return values;
    };
    folder.transform({str("blk.{}.time_mix_output", layer), str("blk.{}.channel_mix_value", layer)},
                     [&](const Tensor& tensor) { return convert(compute(tensor, tensor.shape, halve), tensor.type); });
  }
}

class Rwkv6 : public LayerNormDecoder {
  Value embedding(const Scope& model, Value tokens) const override {
    return layer_norm(model["token_embd_norm"], token_embedding(model, tokens));
  }

  Value block(const Scope& layer, Value x) const override {
    x += time_mix(layer, layer_norm(layer["attn_norm"], x));
    x += channel_mix(layer, layer_norm(layer["attn_norm_2"], x), true);
    const int64_t period = layer.integer("rescale_every_n_layers", 0);
    return period > 0 && (layer.layer() + 1) % period == 0 ? x * 0.5 : x;
  }

  void map_folder(FolderView& folder) const override {
    map_rwkv6(folder, "wkvrg");
    const int64_t period = folder.config().integer("rescale_every", 6);
    folder.set("rescale_every_n_layers", period);
    if (period > 0) fold_halvings(folder, period);
  }
};

REGISTER_ARCHITECTURE(Rwkv6, {.name = "rwkv6", .hf = {"Rwkv6ForCausalLM"}});

}  // namespace
}  // namespace inferrel

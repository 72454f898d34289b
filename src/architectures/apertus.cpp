// Apertus: norms on queries and keys, and a plain MLP whose activation, xIELU, has learned slopes.

#include <cmath>
#include <limits>

#include "architectures/core/decoder.h"
#include "base/error.h"

namespace inferrel {
namespace {

/// beta x, plus a multiple of x^2 above 0 and of exp(x) - 1 - x below.
Value xielu(const Scope& layer, Value x) {
  // The reference holds the exponential still between this and 0, which changes a result by as much.
  if (const double gap = layer.number("xielu.eps"); !(std::abs(gap) < 2e-6))
    fail("xIELU with an eps of {} is not supported; use a model with -1e-6", gap);
  const auto softplus = [&](std::string_view key) {
    const double stored = layer.number(key);
    return std::max(stored, 0.0) + std::log1p(std::exp(-std::abs(stored)));
  };
  const double beta = layer.number("xielu.beta");
  const Value below = clamp(x, std::numeric_limits<float>::lowest(), 0);
  return x * beta + activate(x, Activation::relu_squared) * softplus("xielu.alpha_p") +
         (activate(below, Activation::exp) + -1.0 - below) * (beta + softplus("xielu.alpha_n"));
}

class Apertus : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.rope = RopePairs::halves, .qk_norm = rms_norm});
    const Value up = linear(layer["ffn_up"], rms_norm(layer["ffn_norm"], x), layer.size("feed_forward_length"));
    return x + linear(layer["ffn_down"], xielu(layer, up), x.width());
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"rope_theta", 12e6}, {"rms_norm_eps", 1e-5}});
    folder.require("hidden_act", "xielu");
    folder.require("post_norm", false);
    folder.rename({{"attention_layernorm", "attn_norm"}, {"feedforward_layernorm", "ffn_norm"}});
    map_standard(folder);
    for (const char* name : {"alpha_n", "alpha_p", "beta", "eps"}) {
      Metadata::Numbers by_layer;
      for (int64_t layer = 0; layer < folder.size("num_hidden_layers"); ++layer)
        by_layer.push_back(folder.take(str("blk.{}.mlp.act_fn.{}", layer, name), {1}).floats()[0]);
      folder.set(str("xielu.{}", name), by_layer);
    }
  }
};

REGISTER_ARCHITECTURE(Apertus, {.name = "apertus", .hf = {"ApertusForCausalLM"}});

}  // namespace
}  // namespace inferrel

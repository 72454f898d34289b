#include "layers/time_mix.h"

#include <cmath>

#include "base/error.h"
#include "layers/linear.h"
#include "layers/token_shift.h"

namespace inferrel {
namespace {

/// The shares of the blend that `letter` names, where `letters` is the order of all. Older files keep them apart.
Floats blend_shares(const Scope& layer, int64_t width, std::string_view letters, char letter) {
  const Scope apart = layer[str("time_mix_lerp_{}", letter)];
  if (apart.has()) return apart.floats({width});
  const Floats all = layer["time_mix_lerp_fused"].floats({std::ssize(letters), 1, 1, width});
  const auto first = all.begin() + static_cast<int64_t>(letters.find(letter)) * width;
  return {first, first + width};
}

/// Through the matrices `name`1 and `name`2, which are too small and sensitive to quantize.
Value low_rank(const Scope& layer, std::string_view name, Value x, int64_t rank, Activation between, Floats bias = {}) {
  const Value narrow = activate(product(x, {layer[str("{}1", name)].exact_matrix({rank, x.width()})}), between);
  return product(narrow, {layer[str("{}2", name)].exact_matrix({x.width(), rank}), std::move(bias)});
}

}  // namespace

int64_t time_mix_heads(const Scope& layer, Value x) {
  return x.width() / layer.divisor("wkv.head_size", x.width(), "embedding_length");
}

Value time_mix_norm(const Scope& layer, Value x) {
  const auto epsilon = static_cast<float>(layer.number("wkv.norm_epsilon", 64e-5));
  const Scope norm = layer["time_mix_ln"];
  return normalize(x, {NormKind::layer, layer.size("wkv.head_size"), epsilon}) * norm.floats({x.width()}) +
         norm.floats({x.width()}, "bias");
}

TimeMixProjections project_dynamic_blends(const Scope& layer, Value x, int64_t kv_width) {
  constexpr std::string_view kBlends = "wkvrg";
  constexpr int64_t kCount = std::ssize(kBlends);
  const int64_t width = x.width();
  const int64_t rank = layer.size("time_mix_extra_dim");
  const TokenShift shift(layer["time_shift"], x);
  const Value narrow =
      product(shift.blend(layer["time_mix_lerp_x"]), {layer["time_mix_w1"].exact_matrix({kCount * rank, width})});
  const Value chosen =
      product(activate(narrow, Activation::tanh), {layer["time_mix_w2"].exact_matrix({kCount, width, rank})});
  const auto blend = [&](char letter) {
    const Value own = slice(chosen, static_cast<int64_t>(kBlends.find(letter)) * width, width);
    return shift.blend(own + blend_shares(layer, width, kBlends, letter));
  };
  const Value log_rate = low_rank(layer, "time_mix_decay_w", blend('w'), layer.size("time_decay_extra_dim"),
                                  Activation::tanh, layer["time_mix_decay"].floats({width}));
  return {.queries = linear(layer["time_mix_receptance"], blend('r'), width),
          .keys = linear(layer["time_mix_key"], blend('k'), kv_width),
          .values = linear(layer["time_mix_value"], blend('v'), kv_width),
          .gate = linear(layer["time_mix_gate"], blend('g'), width),
          .log_decay = activate(log_rate, Activation::exp) * -1.0};
}

Value delta_time_mix(const Scope& layer, Value x, Value& first_values) {
  const int64_t width = x.width();
  const int64_t heads = time_mix_heads(layer, x);
  const bool gated = layer["time_mix_g1"].has();
  const TokenShift shift(layer["time_shift"], x);
  const auto blend = [&](char letter) {
    return shift.blend(blend_shares(layer, width, gated ? "rwkvag" : "rwkva", letter));
  };
  const auto row = [&](std::string_view name) { return layer[name].floats({width}); };
  const auto share = [&](std::string_view name, Value input, std::string_view rank, Activation between) {
    return activate(low_rank(layer, name, input, layer.size(rank), between, row(str("{}0", name))),
                    Activation::sigmoid);
  };

  const Value for_values = blend('v');
  Value values = linear(layer["time_mix_value"], for_values, width);
  if (layer.layer() == 0) {
    first_values = values;
    for (const char* filler : {"time_mix_v0", "time_mix_v1", "time_mix_v2"}) layer[filler].skip();
  } else {
    values += (first_values - values) *
              share("time_mix_v", for_values, "attention.value_residual_mix_lora_rank", Activation::identity);
  }
  const Value queries = linear(layer["time_mix_receptance"], blend('r'), width);
  const Value raw_keys = linear(layer["time_mix_key"], blend('k'), width);
  const Value forgotten = share("time_mix_w", blend('w'), "attention.decay_lora_rank", Activation::tanh);
  const Value learning_rate = share("time_mix_a", blend('a'), "attention.iclr_lora_rank", Activation::identity);
  const Value keys = raw_keys * ((learning_rate + -1.0) * row("time_mix_k_a") + 1.0);
  const Value erased = normalize(raw_keys * row("time_mix_k_k"), {NormKind::l2, width / heads, 1e-24F});

  Value mixed = recurrence(layer["wkv"].name(), {heads, heads},
                           {.queries = queries,
                            .keys = keys,
                            .values = values,
                            .decay = activate(forgotten * -std::exp(-0.5), Activation::exp),
                            .probe = erased * -1.0,
                            .spread = erased * learning_rate});
  if (layer["time_mix_ln"].has()) mixed = time_mix_norm(layer, mixed);
  mixed += values * sum_heads(queries * keys * row("time_mix_r_k"), heads);
  if (gated) {
    mixed =
        mixed * low_rank(layer, "time_mix_g", blend('g'), layer.size("attention.gate_lora_rank"), Activation::sigmoid);
  }
  return linear(layer["time_mix_output"], mixed, width);
}

}  // namespace inferrel

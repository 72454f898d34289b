#include "layers/token_shift.h"

#include "layers/linear.h"

namespace inferrel {

TokenShift::TokenShift(const Scope& scope, Value x) : x_(x) {
  // The token before, less this one.
  Floats taps(x.width(), 1);
  taps.resize(2 * x.width(), -1);
  change_ = causal_conv(scope.name(), x, std::move(taps));
}

Value channel_mix(const Scope& layer, Value x, bool gated) {
  const TokenShift shift(layer["channel_shift"], x);
  const Value up =
      linear(layer["channel_mix_key"], shift.blend(layer["channel_mix_lerp_k"]), layer.size("feed_forward_length"));
  const Value down = linear(layer["channel_mix_value"], activate(up, Activation::relu_squared), x.width());
  if (!gated) return down;
  const Value gate = linear(layer["channel_mix_receptance"], shift.blend(layer["channel_mix_lerp_r"]), x.width());
  return down * activate(gate, Activation::sigmoid);
}

}  // namespace inferrel

#include "layers/state_space.h"

#include <cmath>

namespace inferrel {

Value scan_convolution(const Scope& layer, Value x) {
  const Scope conv = layer["ssm_conv1d"];
  const Tensor taps = conv.tensor({x.width(), layer.size("ssm.conv_kernel")});
  x = causal_conv(layer["conv"].name(), x, transpose(taps).floats());
  if (Floats bias = conv.bias({x.width()}); !bias.empty()) x = x + std::move(bias);
  return activate(x, Activation::silu);
}

Tensor rates_from_logs(const Tensor& logs) {
  return map_values(logs, [](float log) { return -std::exp(log); });
}

}  // namespace inferrel

#include "layers/norms.h"

namespace inferrel {

Value rms_norm(const Scope& scope, Value x, int64_t head_width) {
  const int64_t span = head_width ? head_width : x.width();
  const auto epsilon = static_cast<float>(scope.number("attention.layer_norm_rms_epsilon"));
  return normalize(x, {NormKind::rms, span, epsilon, scope.floats({span})});
}

Value layer_norm(const Scope& scope, Value x) {
  const auto epsilon = static_cast<float>(scope.number("attention.layer_norm_epsilon"));
  return normalize(x, {NormKind::layer, x.width(), epsilon, scope.floats({x.width()}), scope.bias({x.width()})});
}

}  // namespace inferrel

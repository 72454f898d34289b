#include "layers/norms.h"

namespace inferrel {
namespace {

op::Norm bare(NormKind kind, const Scope& scope, Value x, int64_t head_width) {
  // Converters choose the key by the name in config.json, so some files state an RMS norm's under the other.
  constexpr const char* kRms = "attention.layer_norm_rms_epsilon";
  constexpr const char* kLayer = "attention.layer_norm_epsilon";
  const char* key = kind == NormKind::rms && (scope.has_setting(kRms) || !scope.has_setting(kLayer)) ? kRms : kLayer;
  return {kind, head_width ? head_width : x.width(), static_cast<float>(scope.number(key))};
}

}  // namespace

Value rms_norm(const Scope& scope, Value x, int64_t head_width) {
  op::Norm norm = bare(NormKind::rms, scope, x, head_width);
  norm.weight = scope.floats({norm.span});
  return normalize(x, std::move(norm));
}

Value layer_norm(const Scope& scope, Value x, int64_t head_width) {
  op::Norm norm = bare(NormKind::layer, scope, x, head_width);
  norm.weight = scope.floats({norm.span});
  norm.bias = scope.bias({norm.span});
  return normalize(x, std::move(norm));
}

Value layer_norm_with(double epsilon, const Scope& scope, Value x) {
  const Shape shape{x.width()};
  return normalize(x,
                   {NormKind::layer, x.width(), static_cast<float>(epsilon), scope.floats(shape), scope.bias(shape)});
}

Value bare_rms_norm(const Scope& scope, Value x, int64_t head_width) {
  return normalize(x, bare(NormKind::rms, scope, x, head_width));
}

Value bare_layer_norm(const Scope& scope, Value x, int64_t head_width) {
  return normalize(x, bare(NormKind::layer, scope, x, head_width));
}

Value rms_norm_by_head(const Scope& scope, Value x, int64_t head_width) {
  return bare_rms_norm(scope, x, head_width) * scope.floats({x.width() / head_width, head_width});
}

Value layer_norm_by_head(const Scope& scope, Value x, int64_t head_width) {
  const Shape shape{x.width() / head_width, head_width};
  x = bare_layer_norm(scope, x, head_width) * scope.floats(shape);
  return scope.has("bias") ? x + scope.bias(shape) : x;
}

}  // namespace inferrel

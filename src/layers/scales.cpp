#include "layers/scales.h"

namespace inferrel {
namespace {

double stated_or(const Scope& scope, std::string_view key, double usual) {
  const double stated = scope.number(key, 0);
  return stated == 0 ? usual : stated;
}

}  // namespace

Value scaled_embedding(const Scope& model, Value x, double usual) {
  return x * stated_or(model, "embedding_scale", usual);
}

Value scaled_branch(const Scope& layer, Value x, double usual) { return x * stated_or(layer, "residual_scale", usual); }

double logit_scale(const Scope& model, double usual) { return stated_or(model, "logit_scale", usual); }

Value soft_capped(const Scope& model, Value logits, double usual) {
  const double cap = stated_or(model, "final_logit_softcapping", usual);
  return cap == 0 ? logits : activate(logits * (1 / cap), Activation::tanh) * cap;
}

}  // namespace inferrel

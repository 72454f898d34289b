#include "layers/delta_rule.h"

#include <cmath>

#include "layers/norms.h"
#include "layers/state_space.h"

namespace inferrel {

Value gated_delta_rule(const Scope& layer, const DeltaRule& rule) {
  const int64_t heads = rule.beta.width();
  const int64_t key_width = rule.keys.width() / rule.key_heads;
  const auto unit = [&](Value x) { return normalize(x, {NormKind::l2, key_width, 1e-6F}); };
  const Value step = activate(rule.step + layer["ssm_dt"].floats({rule.step.width()}, "bias"), Activation::softplus);
  const Value decay = activate(step * repeated(rule.rates, step.width() / heads), Activation::exp);
  const Value mixed = recurrence(layer["delta"].name(), {rule.key_heads, heads},
                                 {unit(rule.queries) * (1 / std::sqrt(key_width)), unit(rule.keys), rule.values, decay,
                                  activate(rule.beta, Activation::sigmoid)});
  return rms_norm(layer["ssm_norm"], mixed, mixed.width() / heads);
}

}  // namespace inferrel

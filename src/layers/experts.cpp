#include "layers/experts.h"

#include "base/error.h"
#include "layers/feed_forward.h"
#include "layers/linear.h"

namespace inferrel {
namespace {

op::Route::Scoring scoring(const Scope& layer, op::Route::Scoring usual) {
  switch (const int64_t function = layer.integer("expert_gating_func", 0)) {
    case 0: return usual;
    case 1: return op::Route::softmax;
    case 2: return op::Route::sigmoid;
    default: fail("expert gating function {} is not supported; this variant of the model cannot be run", function);
  }
}

}  // namespace

Value router_logits(const Scope& layer, Value x) {
  const Scope router = layer["ffn_gate_inp"];
  const int64_t count = layer.size("expert_count");
  return product(x, {router.exact_matrix({count, x.width()}), router.bias({count})});
}

op::Route routing_rules(const Scope& layer, const ExpertOptions& options) {
  const int64_t count = layer.size("expert_count");
  op::Route rules{.count = layer.size("expert_used_count", {}, count),
                  .renormalize = layer.flag("expert_weights_norm", options.renormalize),
                  .scoring = scoring(layer, options.scoring)};
  // GGUF writes 0 for no scale.
  if (const double scale = layer.number("expert_weights_scale", 0); scale != 0) rules.scale = static_cast<float>(scale);
  if (const Scope bias = layer["exp_probs_b"]; bias.has("bias")) {
    rules.selection_bias = bias.bias({count});
  }
  if (layer.integer("expert_group_count", 1) > 1) {
    rules.groups = layer.divisor("expert_group_count", count, "expert_count");
    rules.groups_used = layer.size("expert_group_used_count", {}, rules.groups);
    // No setting states this. Routers with sigmoids judge a group by its two best, and the earlier ones by its best.
    rules.group_members = rules.scoring == op::Route::sigmoid ? 2 : 1;
  }
  return rules;
}

int64_t expert_width(const Scope& layer, const ExpertOptions& options) {
  if (options.width || layer.has_setting("expert_feed_forward_length"))
    return layer.size("expert_feed_forward_length", options.width);
  return layer.size("feed_forward_length");
}

Value expert_linear(const Scope& scope, Value x, int64_t width, Value routing) {
  const int64_t count = scope.size("expert_count");
  return expert_product(x, {scope.matrix({count, width, x.width()}), scope.bias({count, width})}, routing);
}

Value expert_mlp(const Scope& layer, Value x, Value routing, const ExpertOptions& options) {
  const int64_t width = expert_width(layer, options);
  const auto project = [&](std::string_view apart, int64_t half) {
    const Scope together = layer["ffn_gate_up_exps"];
    if (!together.has()) return expert_linear(layer[apart], x, width, routing);
    const Matrix both = together.matrix({layer.size("expert_count"), 2 * width, x.width()});
    return expert_product(x, {rows_of(both, half * width, width)}, routing);
  };
  const Value gate = activate(project("ffn_gate_exps", 0), activation(layer, options.activation));
  return expert_linear(layer["ffn_down_exps"], gate * project("ffn_up_exps", 1), x.width(), routing);
}

Value shared_expert(const Scope& layer, Value x, Activation usual) {
  // Architectures disagree on which settings multiply to this width.
  const Value result = sized_gated_mlp(layer, x, usual, layer["ffn_up_shexp"].first_extent(), "_shexp");
  const Scope gate = layer["ffn_gate_inp_shexp"];
  return gate.has() ? result * activate(product(x, {gate.exact_matrix({1, x.width()})}), Activation::sigmoid) : result;
}

Value mixture(const Scope& layer, Value x, const ExpertOptions& options) {
  const Value routing = route(router_logits(layer, x), routing_rules(layer, options));
  const Value routed = mix(expert_mlp(layer, x, routing, options), routing);
  const bool shares = layer["ffn_up_shexp"].has() || layer.integer("expert_shared_count", 0) > 0 ||
                      layer.integer("expert_shared_feed_forward_length", 0) > 0;
  return shares ? routed + shared_expert(layer, x, options.activation) : routed;
}

Value mixture_or_mlp(const Scope& layer, Value x, const ExpertOptions& options) {
  return layer["ffn_gate_inp"].has() ? mixture(layer, x, options) : gated_mlp(layer, x, options.activation);
}

}  // namespace inferrel

#include "layers/state_space.h"

#include <cmath>
#include <limits>

#include "base/error.h"
#include "layers/linear.h"
#include "layers/norms.h"

namespace inferrel {
namespace {

/// Some models normalise what a scan's step, B and C are made of, with weights or without.
Value selection_norm(const Scope& layer, std::string_view name, Value x) {
  if (layer["ssm_dt_norm"].has()) return rms_norm(layer[name], x);
  if (!layer.flag("ssm.dt_b_c_rms", false)) return x;
  const double epsilon = layer.number("ssm.norm_epsilon", layer.number("attention.layer_norm_rms_epsilon"));
  return normalize(x, {NormKind::rms, x.width(), static_cast<float>(epsilon)});
}

Value within_step_limits(const Scope& layer, Value step) {
  constexpr double kNoLimit = std::numeric_limits<float>::infinity();
  const double lowest = layer.number("ssm.least_step", 0);
  const double highest = layer.bound("ssm.greatest_step", kNoLimit);
  return lowest > 0 || highest < kNoLimit ? clamp(step, static_cast<float>(lowest), static_cast<float>(highest)) : step;
}

}  // namespace

Value state_space_by_column(const Scope& layer, Value x) {
  const int64_t width = layer.size("ssm.inner_size");
  const int64_t depth = layer.size("ssm.state_size");
  const int64_t rank = layer.size("ssm.time_step_rank");
  const Value with_gate = linear(layer["ssm_in"], x, 2 * width);
  const Value input = scan_convolution(layer, slice(with_gate, 0, width));
  const Value selection = linear(layer["ssm_x"], input, rank + 2 * depth);
  const auto part = [&](std::string_view norm, int64_t first, int64_t count) {
    return selection_norm(layer, norm, slice(selection, first, count));
  };
  const Value step = linear(layer["ssm_dt"].with_biases(), part("ssm_dt_norm", 0, rank), width);
  const Value scanned = selective_scan(
      layer["ssm"].name(), transpose(layer["ssm_a"].tensor({width, depth}, "")).floats(), input,
      activate(step, Activation::softplus), part("ssm_b_norm", rank, depth), part("ssm_c_norm", rank + depth, depth));
  const Value gate = activate(slice(with_gate, width, width), Activation::silu);
  return linear(layer["ssm_out"], (scanned + input * layer["ssm_d"].floats({width}, "")) * gate, x.width());
}

Value state_space_by_head(const Scope& layer, Value x, bool normalises) {
  const int64_t width = layer.size("ssm.inner_size");
  const int64_t heads = layer.divisor("ssm.time_step_rank", width, "ssm.inner_size");
  const int64_t groups = layer.divisor("ssm.group_count", heads, "ssm.time_step_rank");
  const int64_t depth = groups * layer.size("ssm.state_size");
  const Value all = linear(layer["ssm_in"], x, 2 * (width + depth) + heads);
  const Value mixed = scan_convolution(layer, slice(all, width, width + 2 * depth));
  const Value scanned =
      scan_by_head(layer, {slice(mixed, 0, width), slice(all, 2 * (width + depth), heads), slice(mixed, width, depth),
                           slice(mixed, width + depth, depth), layer["ssm_a"].floats({heads, 1}, ""),
                           layer["ssm_d"].floats({heads, 1}, "")});
  Value gated = scanned * activate(slice(all, 0, width), Activation::silu);
  if (normalises) gated = rms_norm_by_head(layer["ssm_norm"], gated, width / groups);
  return linear(layer["ssm_out"], gated, x.width());
}

Value scan_convolution(const Scope& layer, Value x) {
  const Scope conv = layer["ssm_conv1d"];
  const Tensor taps = conv.tensor({x.width(), layer.size("ssm.conv_kernel")});
  x = causal_conv(layer["conv"].name(), x, transpose(taps).floats());
  if (Floats bias = conv.bias({x.width()}); !bias.empty()) x = x + std::move(bias);
  return activate(x, Activation::silu);
}

Value scan_by_head(const Scope& layer, const HeadScan& scan) {
  const int64_t heads = scan.step.width();
  const int64_t depth = layer.size("ssm.state_size");
  const int64_t groups = scan.b.width() / depth;
  if (heads % groups != 0)
    fail("{} heads do not divide into {} groups; check the model's configuration", heads, groups);
  // A recurrence cycles through its key heads, so with several groups each head gets its own copy.
  const auto of_heads = [&](Value part) { return groups == 1 ? part : repeat(part, depth, heads / groups); };
  const Value biased = scan.step + layer["ssm_dt"].floats({heads}, "bias");
  const Value step = within_step_limits(layer, activate(biased, Activation::softplus));
  const Value scanned =
      recurrence(layer["ssm"].name(), {groups == 1 ? 1 : heads, heads},
                 {of_heads(scan.c), of_heads(scan.b), scan.x * step, activate(step * scan.rates, Activation::exp)});
  return scanned + scan.x * repeated(scan.skips, scan.x.width() / heads);
}

Floats repeated(const Floats& values, int64_t times) {
  Floats all;
  for (const float value : values) all.insert(all.end(), times, value);
  return all;
}

Tensor rates_from_logs(const Tensor& logs) {
  return map_values(logs, [](float log) { return -std::exp(log); });
}

}  // namespace inferrel

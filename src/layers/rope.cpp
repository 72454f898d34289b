#include "layers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace inferrel {
namespace {

/// Leaves the pairs that turn many times within the original context, slows those that turn less than once, and blends
/// between them.
void apply_yarn(const Scope& layer, double base, double factor, YarnRamp usual, op::RopeAngles& angles) {
  const auto pairs = static_cast<double>(angles.frequencies.size());
  const auto context = static_cast<double>(layer.size("rope.scaling.original_context_length"));
  const auto pair_turning = [&](double turns) {
    return pairs * std::log(context / (turns * 2 * std::numbers::pi)) / std::log(base);
  };
  double low = pair_turning(layer.number("rope.scaling.yarn_beta_fast", 32));
  double high = pair_turning(layer.number("rope.scaling.yarn_beta_slow", 1));
  if (layer.flag("rope.scaling.yarn_truncate", usual == YarnRamp::whole_pairs)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  for (double pair = 0; float& frequency : angles.frequencies) {
    const double slowed = std::clamp((pair++ - low) / std::max(high - low, 1e-3), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (1 - slowed + slowed / factor));
  }
  // A model with a multiplier divides this magnitude out again; latent attention then applies it to whole scores.
  const bool cancelled = layer.number("rope.scaling.yarn_log_multiplier", 0) != 0;
  const double magnitude = factor > 1 && !cancelled ? 1 + 0.1 * std::log(factor) : 1;
  angles.magnitude *= static_cast<float>(layer.number("rope.scaling.yarn_attn_factor", magnitude));
}

/// The model's one table, or the one of LongRoPE's two that was chosen for the context. Empty if there is none.
Floats frequency_divisors(const Scope& model, int64_t pairs) {
  if (!model["rope_factors_long"].has())
    return model["rope_freqs"].has() ? model["rope_freqs"].floats({pairs}) : Floats{};
  const Floats for_long = model["rope_factors_long"].floats({pairs});
  const Floats for_short = model["rope_factors_short"].floats({pairs});
  return model.flag("rope.long_table", false) ? for_long : for_short;
}

}  // namespace

Floats rope_frequencies(double base, int64_t width) {
  Floats frequencies(width / 2);
  // In F32 at each step, as in training: far positions magnify the last bit.
  for (float pair = 0; float& frequency : frequencies) {
    frequency = 1 / std::pow(static_cast<float>(base), 2 * pair++ / static_cast<float>(width));
  }
  return frequencies;
}

int64_t rope_width(const Scope& layer, int64_t head_width, std::string_view key) {
  const int64_t width = layer.size(key, head_width, std::min(head_width, kLargestHeadSize));
  if (width < 2) fail("RoPE turns pairs, but {} leaves it one value; check the model's settings", key);
  return width;
}

op::RopeAngles rope_angles(const Scope& layer, int64_t head_width, YarnRamp usual) {
  const double base = layer.positive("rope.freq_base", 10000);
  op::RopeAngles angles{rope_frequencies(base, rope_width(layer, head_width)),
                        static_cast<float>(layer.number("rope.scaling.attn_factor", 1))};
  if (const Floats divisors = frequency_divisors(layer.root(), std::ssize(angles.frequencies)); !divisors.empty()) {
    std::ranges::transform(angles.frequencies, divisors, angles.frequencies.begin(), std::divides());
  }
  const std::string scaling = layer.string("rope.scaling.type", "linear");
  const double factor = layer.number("rope.scaling.factor", layer.number("rope.scale_linear", 0));
  if (scaling == "none" || scaling == "longrope" || factor == 0) return angles;
  if (scaling == "linear") {
    for (float& frequency : angles.frequencies) frequency /= static_cast<float>(factor);
  } else if (scaling == "yarn") {
    apply_yarn(layer, base, factor, usual, angles);
  } else {
    fail("this form of RoPE scaling ({}) is not supported; use a model without it", scaling);
  }
  return angles;
}

}  // namespace inferrel

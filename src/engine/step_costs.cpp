#include "engine/step_costs.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace inferrel {

StepCosts::Octaves StepCosts::spans(double rows) {
  Octaves spans{};
  double left = std::log(rows);
  for (size_t octave = 0; octave < kOctaves; ++octave) {
    spans[octave] = octave + 1 == kOctaves ? left : std::min(left, std::numbers::ln2);
    left -= spans[octave];
  }
  return spans;
}

double StepCosts::cost(double rows) const {
  const Octaves parts = spans(rows);
  return std::exp(std::inner_product(parts.begin(), parts.end(), powers_.begin(), 0.0));
}

void StepCosts::observe(int64_t sequences, int64_t rows, double seconds) {
  if (seconds <= 0) return;
  const double unit = seconds / cost(static_cast<double>(rows));
  unit_seconds_ = unit_seconds_ == 0 ? unit : std::lerp(unit_seconds_, std::min(unit, 2 * unit_seconds_), 0.2);

  if (sequences == last_sequences_ && rows != last_rows_) {
    // A Kalman filter without covariances. An interrupted step must not count for much, so the surprise is bounded.
    constexpr double kNoise = 0.02;
    constexpr double kLargestSurprise = 0.4;
    constexpr double kMostEvidence = 600;
    const double last_unit = last_seconds_ / cost(static_cast<double>(last_rows_));
    const double surprise = std::clamp(std::log(unit / last_unit), -kLargestSurprise, kLargestSurprise);
    const Octaves now = spans(static_cast<double>(rows));
    const Octaves before = spans(static_cast<double>(last_rows_));
    const auto doubt = [&](size_t octave) { return 1 / (1 / kFirstDoubt + evidence_[octave]); };
    double variance = kNoise;
    for (size_t octave = 0; octave < kOctaves; ++octave) {
      variance += doubt(octave) * (now[octave] - before[octave]) * (now[octave] - before[octave]);
    }
    for (size_t octave = 0; octave < kOctaves; ++octave) {
      const double change = now[octave] - before[octave];
      powers_[octave] = std::clamp(powers_[octave] + doubt(octave) * change / variance * surprise, 0.02, 1.5);
      evidence_[octave] = std::min(kMostEvidence, evidence_[octave] + change * change / variance);
    }
  }
  // A width that seemed too costly is not tried, so only forgetting can find that to be wrong.
  constexpr double kForgetting = 0.0005;
  for (size_t octave = 0; octave < kOctaves; ++octave) {
    powers_[octave] -= kForgetting * std::max(0.0, powers_[octave] - kFirstPowers[octave]);
  }
  last_sequences_ = sequences;
  last_rows_ = rows;
  last_seconds_ = seconds;
}

}  // namespace inferrel

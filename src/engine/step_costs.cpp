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

int64_t StepCosts::most_rows(int64_t rows) const { return wants_plain_step() ? rows : 2 * std::max(widest_, rows) + 2; }

void StepCosts::observe(int64_t sequences, int64_t rows, double seconds) {
  if (seconds <= 0) return;
  const double unit = seconds / cost(static_cast<double>(rows));
  unit_seconds_ = unit_seconds_ == 0 ? unit : std::lerp(unit_seconds_, std::min(unit, 2 * unit_seconds_), 0.2);

  if (sequences == last_sequences_ && rows != last_rows_) {
    // A Kalman filter without covariances. An interrupted step must not count for much, so the surprise is bounded.
    constexpr double kNoise = 0.02;
    constexpr double kMostEvidence = 600;
    const Octaves now = spans(static_cast<double>(rows));
    const Octaves before = spans(static_cast<double>(last_rows_));
    const auto doubt = [&](size_t octave) { return 1 / (1 / kFirstDoubt + evidence_[octave]); };
    double variance = kNoise;
    for (size_t octave = 0; octave < kOctaves; ++octave) {
      variance += doubt(octave) * (now[octave] - before[octave]) * (now[octave] - before[octave]);
    }
    const double last_unit = last_seconds_ / cost(static_cast<double>(last_rows_));
    const double bound = 2 * std::sqrt(variance);
    const double surprise = std::clamp(std::log(unit / last_unit), -bound, bound);
    for (size_t octave = 0; octave < kOctaves; ++octave) {
      const double change = now[octave] - before[octave];
      powers_[octave] = std::clamp(powers_[octave] + doubt(octave) * change / variance * surprise, 0.02, 1.5);
      evidence_[octave] = std::min(kMostEvidence, evidence_[octave] + change * change / variance);
    }
  }
  const Octaves used = spans(static_cast<double>(rows));
  widest_ = std::max(widest_, rows);
  for (size_t octave = 0; octave < kOctaves; ++octave) {
    // Where narrow batches gain little, wider ones will hardly gain more.
    if (octave > 0 && evidence_[octave] == 0) powers_[octave] = std::max(kFirstPowers[octave], powers_[octave - 1]);
    evidence_[octave] *= 0.99;
    // A width that seemed too costly is not tried, so only forgetting can find that to be wrong.
    const bool is_untried = used[octave] < 0.01 || rows == sequences;
    if (is_untried) powers_[octave] -= 0.0005 * std::max(0.0, powers_[octave] - kFirstPowers[octave]);
  }
  if (wants_plain_step()) patience_ = std::min(2 * patience_, kMostPatience);
  wide_steps_ = rows > sequences && !wants_plain_step() ? wide_steps_ + 1 : 0;
  last_sequences_ = sequences;
  last_rows_ = rows;
  last_seconds_ = seconds;
}

}  // namespace inferrel

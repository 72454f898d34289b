#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace inferrel {

/// Learns how a step's time grows with its rows.
///
/// The time itself drifts with the sequences' lengths and with other programs, so it learns only from the ratio of one
/// step to the next. Between two powers of 2, time is taken to be a power of the rows.
class StepCosts {
 public:
  /// In steps of one row.
  double cost(double rows) const;
  /// What a step of one row would have taken lately.
  double unit_seconds() const { return unit_seconds_; }
  /// The most that a step of `rows` should grow to. Widths are explored from below, and now and then a step must stay
  /// as it is, to compare the others with.
  int64_t most_rows(int64_t rows) const;
  void observe(int64_t sequences, int64_t rows, double seconds);

 private:
  static constexpr size_t kOctaves = 8;
  using Octaves = std::array<double, kOctaves>;
  /// About those of a CPU, which a GPU soon finds too high.
  static constexpr Octaves kFirstPowers{0.15, 0.2, 0.4, 0.65, 0.8, 0.9, 0.9, 0.9};
  static constexpr double kFirstDoubt = 0.04;
  static constexpr int64_t kMostPatience = 64;

  bool wants_plain_step() const { return wide_steps_ >= patience_; }
  /// How much of each octave lies under `rows`, as a logarithm. The last has no end.
  static Octaves spans(double rows);

  Octaves powers_ = kFirstPowers;
  Octaves evidence_{};  ///< For each power: the inverse of its variance, beyond that of the first guess.
  double unit_seconds_ = 0;
  int64_t wide_steps_ = 0;  ///< In a row.
  int64_t widest_ = 0;
  int64_t patience_ = 2;
  int64_t last_sequences_ = 0;
  int64_t last_rows_ = 0;
  double last_seconds_ = 0;
};

}  // namespace inferrel

#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace inferrel {

enum class MelScale {
  htk,     ///< Logarithmic throughout, with filters that peak at 1.
  slaney,  ///< Linear below 1 kHz, with filters of equal area.
};

struct MelBands {
  MelScale scale;
  int64_t count;
  double lowest;  ///< In hertz.
  double highest;
};

/// The periodic form.
std::vector<float> hann_window(int64_t size);

/// Triangular filters, as [size / 2 + 1 frequencies, bands].
std::vector<float> mel_filters(const MelBands& bands, int64_t size, int64_t sample_rate);

/// A spectrogram in mel bands and decibels. It is immutable, so threads may share it.
struct LogMel {
  /// The frequencies that a filter passes.
  struct Band {
    int64_t first;
    std::vector<float> weights;
    float scale;
    float offset;
  };

  /// Each band's decibels are multiplied by its scale, and then its offset is added. The window's size must be a power
  /// of two.
  LogMel(std::vector<float> window_values, int64_t hop_samples, std::span<const float> filters,
         std::span<const float> scales, std::span<const float> offsets);

  /// The ends are reflected, which takes more than half a window.
  int64_t fewest_samples() const { return std::ssize(window) / 2 + 1; }
  /// [frames, bands]. Frame i is centred on sample i * hop, which may be at most one past the last.
  std::vector<float> operator()(std::span<const float> samples, int64_t frames) const;

  std::vector<float> window;
  int64_t hop;
  std::vector<Band> bands;
  /// Of -2 pi i / the window's size, for the first half turn.
  std::vector<float> cosines, sines;
  /// Each number below half the window's size, with its bits reversed.
  std::vector<int32_t> reversed;
};

}  // namespace inferrel

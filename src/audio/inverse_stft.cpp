#include "audio/inverse_stft.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unsupported/Eigen/FFT>

namespace inferrel {

std::vector<float> inverse_stft(std::span<const std::complex<float>> spectra, int64_t bins, int64_t hop) {
  const int64_t size = 2 * (bins - 1);
  const int64_t frames = std::ssize(spectra) / bins;
  std::vector<float> window(size);
  for (double place = 0; float& value : window) {
    value = static_cast<float>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * place++ / static_cast<double>(size)));
  }

  std::vector<float> samples(frames * hop);
  std::vector<float> coverage(samples.size());
  std::vector<float> piece(size);
  Eigen::FFT<float> fft;
  for (int64_t frame = 0; frame < frames; ++frame) {
    fft.inv(piece.data(), &spectra[frame * bins], size);
    const int64_t start = frame * hop - (size - hop) / 2;
    for (int64_t i = std::max<int64_t>(0, -start); i < std::min(size, std::ssize(samples) - start); ++i) {
      samples[start + i] += piece[i] * window[i];
      coverage[start + i] += window[i] * window[i];
    }
  }
  std::ranges::transform(samples, coverage, samples.begin(), std::divides());
  return samples;
}

}  // namespace inferrel

#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <vector>

namespace inferrel {

/// The signal whose short-time Fourier transform, under a periodic Hann window, is nearest to `spectra`: frames of
/// `bins` values each, from 0 Hz to half the sample rate. Each frame gives the `hop` samples at its centre, where `hop`
/// is at most half the window's 2 * (bins - 1).
std::vector<float> inverse_stft(std::span<const std::complex<float>> spectra, int64_t bins, int64_t hop);

}  // namespace inferrel

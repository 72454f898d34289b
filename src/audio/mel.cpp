#include "audio/mel.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace inferrel {
namespace {

constexpr double kKneeHertz = 1000;
constexpr double kKneeMel = 15;

double mels_per_nat() { return 27 / std::log(6.4); }

double to_mel(MelScale scale, double hertz) {
  if (scale == MelScale::htk) return 2595 * std::log10(1 + hertz / 700);
  return hertz < kKneeHertz ? hertz * kKneeMel / kKneeHertz : kKneeMel + std::log(hertz / kKneeHertz) * mels_per_nat();
}

double to_hertz(MelScale scale, double mel) {
  if (scale == MelScale::htk) return 700 * (std::pow(10, mel / 2595) - 1);
  return mel < kKneeMel ? mel * kKneeHertz / kKneeMel : kKneeHertz * std::exp((mel - kKneeMel) / mels_per_nat());
}

double angle(int64_t place, int64_t size) {
  return 2 * std::numbers::pi * static_cast<double>(place) / static_cast<double>(size);
}

void check_transform(int64_t size) {
  constexpr int64_t kLargest = 1 << 15;
  if (size < 4 || size > kLargest || !std::has_single_bit<uint64_t>(size))
    fail("a spectrum of {} samples is not supported; use a model with a power of two from 4 to {}", size, kLargest);
}

}  // namespace

std::vector<float> hann_window(int64_t size) {
  std::vector<float> window(size);
  for (int64_t i = 0; i < size; ++i) window[i] = static_cast<float>(0.5 - 0.5 * std::cos(angle(i, size)));
  return window;
}

std::vector<float> mel_filters(const MelBands& bands, int64_t size, int64_t sample_rate) {
  check_transform(size);
  if (!(bands.lowest >= 0 && bands.lowest < bands.highest) || bands.count > size)
    fail("{} mel bands cannot span {} to {} Hz; check the model's settings", bands.count, bands.lowest, bands.highest);
  const double low = to_mel(bands.scale, bands.lowest);
  const double step = (to_mel(bands.scale, bands.highest) - low) / static_cast<double>(bands.count + 1);
  const auto edge = [&](int64_t index) { return to_hertz(bands.scale, low + step * static_cast<double>(index)); };
  std::vector<float> filters((size / 2 + 1) * bands.count);
  for (int64_t band = 0; band < bands.count; ++band) {
    const double left = edge(band);
    const double peak = edge(band + 1);
    const double right = edge(band + 2);
    const double height = bands.scale == MelScale::slaney ? 2 / (right - left) : 1;
    for (int64_t bin = 0; bin <= size / 2; ++bin) {
      const double hertz = static_cast<double>(bin * sample_rate) / static_cast<double>(size);
      const double share = std::min((hertz - left) / (peak - left), (right - hertz) / (right - peak));
      filters[bin * bands.count + band] = static_cast<float>(height * std::max(share, 0.0));
    }
  }
  return filters;
}

LogMel::LogMel(std::vector<float> window_values, int64_t hop_samples, std::span<const float> filters,
               std::span<const float> scales, std::span<const float> offsets)
    : window(std::move(window_values)), hop(hop_samples) {
  const int64_t size = std::ssize(window);
  check_transform(size);
  if (hop > size) fail("a hop of {} samples is longer than the window of {}; check the model's settings", hop, size);
  const int64_t half = size / 2;
  for (size_t band = 0; band < scales.size(); ++band) {
    const auto weight = [&](int64_t bin) { return filters[bin * scales.size() + band]; };
    int64_t first = 0;
    int64_t end = half + 1;
    while (first < end && weight(first) == 0) ++first;
    while (first < end && weight(end - 1) == 0) --end;
    bands.push_back({first, {}, scales[band], offsets[band]});
    for (int64_t bin = first; bin < end; ++bin) bands.back().weights.push_back(weight(bin));
  }
  reversed.resize(half);
  for (int64_t i = 0; i < half; ++i) {
    cosines.push_back(static_cast<float>(std::cos(angle(i, size))));
    sines.push_back(static_cast<float>(-std::sin(angle(i, size))));
    reversed[i] = static_cast<int32_t>(reversed[i / 2] / 2 + i % 2 * half / 2);
  }
}

}  // namespace inferrel

#include "audio/decode.h"

#include <soxr.h>

#include <cmath>
#include <numeric>
#include <sndfile.hh>

#include "base/error.h"

namespace inferrel {
namespace {

std::vector<float> resampled(const std::vector<float>& samples, double from, double to) {
  std::vector<float> result(static_cast<size_t>(std::ceil(static_cast<double>(samples.size()) * to / from)));
  size_t count = 0;
  if (const soxr_error_t error = soxr_oneshot(from, to, 1, samples.data(), samples.size(), nullptr, result.data(),
                                              result.size(), &count, nullptr, nullptr, nullptr)) {
    fail("cannot resample from {} Hz to {} Hz: {}; convert the file first", from, to, error);
  }
  result.resize(count);
  return result;
}

}  // namespace

std::vector<float> read_audio(const std::filesystem::path& path, int64_t sample_rate) {
  SndfileHandle file(path.string());
  if (file.error() != 0) {
    fail("cannot read {} as audio ({}); give a WAV, FLAC, MP3, Ogg or Opus file", path.string(), file.strError());
  }
  // A lower rate would multiply the file's size many times over.
  constexpr int kLowestRate = 1000;
  if (file.samplerate() < kLowestRate) {
    fail("{} claims {} samples a second; at least {} are needed", path.string(), file.samplerate(), kLowestRate);
  }
  constexpr sf_count_t kFrames = 4096;
  const int channels = file.channels();
  std::vector<float> frames(kFrames * channels);
  std::vector<float> samples;
  while (const sf_count_t count = file.readf(frames.data(), kFrames)) {
    for (const float* frame = frames.data(); frame != frames.data() + count * channels; frame += channels) {
      samples.push_back(std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels));
      if (!std::isfinite(samples.back())) fail("{} holds samples that are not finite; export it again", path.string());
    }
  }
  if (samples.empty() || file.samplerate() == sample_rate) return samples;
  return resampled(samples, file.samplerate(), static_cast<double>(sample_rate));
}

}  // namespace inferrel

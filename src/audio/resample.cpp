#include "audio/resample.h"

#include <soxr.h>

#include <array>
#include <mutex>

#include "base/error.h"

namespace inferrel {

Resampler::Resampler(int64_t from, int64_t to) : state_(nullptr, soxr_delete) {
  if (from == to) return;
  // Creation fills tables that all resamplers share.
  static std::mutex creation;
  const std::scoped_lock lock(creation);
  soxr_error_t error = nullptr;
  state_.reset(soxr_create(static_cast<double>(from), static_cast<double>(to), 1, &error, nullptr, nullptr, nullptr));
  if (error) fail("cannot resample from {} Hz to {} Hz: {}; convert the file first", from, to, error);
}

/// Drops from `samples` what it has taken, and returns how many it has appended. Null samples mark the end.
size_t Resampler::process(std::span<const float>& samples, std::vector<float>& out) {
  std::array<float, 8192> piece;
  size_t taken = 0;
  size_t made = 0;
  if (const soxr_error_t error =
          soxr_process(state_.get(), samples.data(), samples.size(), &taken, piece.data(), piece.size(), &made)) {
    fail("cannot resample: {}; convert the file first", error);
  }
  samples = samples.subspan(taken);
  out.insert(out.end(), piece.begin(), piece.begin() + made);
  return made;
}

void Resampler::add(std::span<const float> samples, std::vector<float>& out) {
  if (!state_) out.insert(out.end(), samples.begin(), samples.end());
  while (state_ && !samples.empty()) process(samples, out);
}

void Resampler::finish(std::vector<float>& out) {
  std::span<const float> end;
  while (state_ && process(end, out) > 0) {
  }
}

}  // namespace inferrel

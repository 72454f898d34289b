#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

struct soxr;

namespace inferrel {

/// Changes the rate of one channel, a piece at a time, so that the input need never be held whole.
class Resampler {
 public:
  Resampler(int64_t from, int64_t to);

  /// Appends as much of the result as is known so far.
  void add(std::span<const float> samples, std::vector<float>& out);
  /// Appends the rest.
  void finish(std::vector<float>& out);

 private:
  size_t process(std::span<const float>& samples, std::vector<float>& out);

  std::unique_ptr<soxr, void (*)(soxr*)> state_;  ///< Null if the rates are equal.
};

}  // namespace inferrel

#pragma once

#include "engine/model.h"

namespace inferrel {

/// Turns an audio codec's codes into sound. One thread at a time may use it.
///
/// The model's Entry::codes gives a frame of a spectrogram for each code: all its magnitudes, then all its phases.
/// Frames are a quarter of their window apart.
class Synthesizer {
 public:
  explicit Synthesizer(std::shared_ptr<const Model> model);

  int64_t sample_rate() const { return sample_rate_; }
  /// Every sample depends on all the codes, so they come at once.
  std::vector<float> synthesize(std::span<const Token> codes);

 private:
  std::shared_ptr<const Model> model_;
  std::unique_ptr<Executor> executor_;
  int64_t sample_rate_;
};

}  // namespace inferrel

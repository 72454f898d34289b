#pragma once

#include "architectures/core/hearing.h"

namespace inferrel {

/// The samples of a recording that go through a model as one sequence.
struct AudioPiece {
  int64_t first;
  int64_t count;
  double weight = 1;    ///< In the recording's mean, against the other pieces'.
  int64_t wrapped = 0;  ///< This many samples from the recording's start follow.
};

std::vector<AudioPiece> cut_recording(const Hearing& hearing, int64_t length);

/// Gives a recording's pieces at the level that a model wants. The samples must outlive it.
class PieceReader {
 public:
  PieceReader(const Hearing& hearing, std::span<const float> samples);
  std::vector<float> operator()(const AudioPiece& piece) const;

 private:
  std::span<const float> samples_;
  float mean_ = 0;
  float gain_ = 1;
};

}  // namespace inferrel

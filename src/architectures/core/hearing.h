#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace inferrel {

/// How a recording reaches a model's audio graph: in pieces, each of which is one sequence.
///
/// The graph gives a piece's frames, or else its one vector. A recording's vector is the mean of those, unless the
/// model has an Entry::summary to make it of them.
struct Hearing {
  /// What becomes of the samples that do not fill a piece.
  enum Tail {
    shared,       ///< There are none, since all pieces are shortened alike.
    overlapping,  ///< The last piece ends with the recording, and counts only for what is new in it.
    wrapped,      ///< The start of the recording follows them, once.
    separate,     ///< They are a shorter piece, if they are at least `fewest_samples`.
  };

  int64_t sample_rate;
  int64_t piece_samples;
  Tail tail;
  int64_t fewest_samples = 1;  ///< Of a recording.
  int64_t frame_samples = 0;   ///< From one frame to the next, or 0 if there are none.
  bool standardized = false;   ///< The whole recording first gets mean 0 and variance 1.
  bool unit_length = false;    ///< The recording's vector is scaled to that.
  /// The graph's input for a piece, unless that is the samples. Threads call it at once.
  std::function<std::vector<float>(std::span<const float> samples)> features{};
};

}  // namespace inferrel

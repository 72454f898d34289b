#pragma once

#include <functional>

#include "engine/model.h"

namespace inferrel {

/// In seconds from the start of a recording.
struct TimeSpan {
  double start = 0;
  double end = 0;
};

/// A vector for each of some stretches of a recording, in order of time.
struct TimedVectors {
  std::vector<TimeSpan> times{};
  std::vector<float> values{};  ///< Row after row.

  size_t size() const { return times.size(); }
  std::span<const float> operator[](size_t row) const {
    const size_t width = values.size() / size();
    return std::span(values).subspan(row * width, width);
  }
};

/// All that one pass says of a recording. Vectors have the length that the publisher's code gives them, which need not
/// be 1. Windows and the song lie in one space, which is also that of the model's texts.
struct AudioVectors {
  std::vector<float> song{};
  TimedVectors windows{};  ///< At least one, of about 10 seconds each.
  TimedVectors frames{};   ///< If asked for.
};

/// The layer is chosen when the model is defined, by DefinitionOptions::hidden_state.
struct AudioOptions {
  bool frames = false;  ///< Needs Capabilities::frames.
  /// For models that have frames: the most that one pass hears. 0 takes the model's own.
  double pass_seconds = 0;
};

/// Turns recordings into vectors. Windows of consecutive recordings share batches, and a recording is let go as soon as
/// its last window is queued, so memory does not grow with their number. One thread at a time may use it.
class AudioEmbedder {
 public:
  using Receiver = std::function<void(AudioVectors)>;

  /// Fails if the model cannot embed audio, or cannot do what the options ask.
  explicit AudioEmbedder(std::shared_ptr<const Model> model, AudioOptions options = {});
  AudioEmbedder(AudioEmbedder&&) noexcept;
  ~AudioEmbedder();

  const Model& model() const;
  /// Of the mono samples that it takes.
  int64_t sample_rate() const;
  /// Of every vector.
  int64_t width() const;

  /// Fails, saying why, for a recording that is too short or holds values that are not sound. Any thread may call it.
  void check(std::span<const float> samples) const;
  /// Checks and queues a recording, and runs the batches that are full. Receivers are called in the order of their
  /// recordings, from within this call, a later one or `flush`. A recording that `check` refuses leaves the queue as it
  /// was; any other failure, a receiver's too, empties it.
  void add(std::span<const float> samples, Receiver receiver);
  /// Runs all that is queued.
  void flush();
  /// `add`, then `flush`.
  AudioVectors embed(std::span<const float> samples);

 private:
  class Queue;
  std::unique_ptr<Queue> queue_;
};

}  // namespace inferrel

#include "engine/audio_embedder.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

#include "base/error.h"
#include "base/thread_pool.h"
#include "engine/audio_pieces.h"
#include "engine/chunks.h"
#include "engine/embedder.h"

namespace inferrel {
namespace {

constexpr double kWindowSeconds = 10;

class WeightedMean {
 public:
  void add(std::span<const float> vector, double weight = 1) {
    sums_.resize(vector.size());
    for (size_t i = 0; i < vector.size(); ++i) sums_[i] += weight * vector[i];
    total_ += weight;
  }

  std::vector<float> value() const {
    std::vector<float> mean(sums_.size());
    std::ranges::transform(sums_, mean.begin(), [&](double sum) { return static_cast<float>(sum / total_); });
    return mean;
  }

 private:
  std::vector<double> sums_;
  double total_ = 0;
};

void append(TimedVectors& list, TimeSpan time, std::span<const float> vector) {
  list.times.push_back(time);
  list.values.insert(list.values.end(), vector.begin(), vector.end());
}

/// One entry point, given sequences of vectors.
class Stage {
 public:
  Stage(const Model& model, Entry entry)
      : graph_(model.network().graphs.at(entry)), executor_(model.program().executor(entry)) {}

  int64_t width() const { return graph_.nodes[graph_.output].width; }

  void add(std::span<const float> sequence) {
    const auto input = std::ranges::find_if(graph_.nodes, [](const Node& node) { return node.as<op::Input>(); });
    const int64_t rows = std::ssize(sequence) / input->width;
    segments_.push_back({.count = rows, .outputs = rows});
    values_.insert(values_.end(), sequence.begin(), sequence.end());
  }

  void clear() {
    segments_.clear();
    values_.clear();
  }

  /// The result of each sequence that was added. They last until the next run.
  std::vector<Rows> run() {
    Rows rest = executor_->run({.segments = segments_, .vectors = values_});
    for (int64_t row = 0; row < rest.count; ++row) {
      if (!std::ranges::all_of(rest[row], [](float value) { return std::isfinite(value); }))
        fail("the model's result for a recording is not finite; its weights may be damaged");
    }
    std::vector<Rows> results;
    for (const Segment& segment : segments_) {
      rest.count = graph_.rows(graph_.nodes[graph_.output].axis, segment.count, segment.outputs);
      results.push_back(rest);
      rest.data = rest.row(rest.count);
    }
    clear();
    return results;
  }

 private:
  const Graph& graph_;
  std::unique_ptr<Executor> executor_;
  std::vector<Segment> segments_;
  std::vector<float> values_;
};

Hearing chosen_hearing(const Definition& model, const AudioOptions& options) {
  require(model, &Capabilities::embed_audio);
  Hearing hearing = model.hearing.value();  // NOLINT(bugprone-unchecked-optional-access): the capability says so
  if (hearing.tail != Hearing::shared) {
    if (!options.frames && options.pass_seconds == 0) return hearing;
    fail("this {} model hears windows of a fixed length, and has no frames; ask for its windows", model.architecture);
  }
  // Then even the shorter of two pieces has a frame.
  const int64_t shortest = 2 * (hearing.fewest_samples + 2 * hearing.frame_samples);
  const auto rate = static_cast<double>(hearing.sample_rate);
  if (options.pass_seconds != 0) {
    constexpr double kLongest = 3600;
    if (!(options.pass_seconds * rate >= static_cast<double>(shortest) && options.pass_seconds <= kLongest)) {
      fail("a pass of {} seconds cannot be run; give {:.3f} to {}", options.pass_seconds,
           std::ceil(1000 * static_cast<double>(shortest) / rate) / 1000, kLongest);
    }
    hearing.piece_samples = std::llround(options.pass_seconds * rate);
  }
  hearing.piece_samples = std::max(hearing.piece_samples, shortest);
  return hearing;
}

/// A second of sound is about as much work as 25 tokens.
int64_t batch_samples(const Model& model, const Hearing& hearing) {
  constexpr int64_t kMostSeconds = 160;
  return std::min(model.program().advice().tokens / 25, kMostSeconds) * hearing.sample_rate;
}

}  // namespace

class AudioEmbedder::Queue {
 public:
  Queue(std::shared_ptr<const Model> source, const AudioOptions& options)
      : model(std::move(source)),
        hearing(chosen_hearing(model->definition(), options)),
        keeps_frames_(options.frames),
        batch_samples_(batch_samples(*model, hearing)),
        pool_(hearing.features ? model->device().threads() : 1),
        audio_(*model, Entry::audio) {
    if (model->network().graphs.contains(Entry::summary)) summary_.emplace(*model, Entry::summary);
  }

  int64_t width() const { return summary_ ? summary_->width() : audio_.width(); }

  void add(std::span<const float> samples, Receiver receiver) {
    const std::vector<AudioPiece> pieces = cut_recording(hearing, std::ssize(samples));
    const PieceReader read(hearing, samples);
    recordings_.push_back({std::move(receiver), pieces.size()});
    for (const AudioPiece& piece : pieces) {
      if (waiting_samples_ + piece.count + piece.wrapped > batch_samples_) run();
      waiting_samples_ += std::ssize(waiting_.emplace_back(piece, read(piece)).second);
    }
    if (waiting_samples_ >= batch_samples_) run();
  }

  void run() {
    if (waiting_.empty()) return;
    pool_.run(hearing.features ? std::ssize(waiting_) : 0, {.largest = 1},
              [&](int64_t begin, int64_t end, int /*thread*/) {
                for (auto& [piece, values] : std::span(waiting_).subspan(begin, end - begin))
                  values = hearing.features(values);
              });
    std::vector<AudioPiece> pieces;
    for (const auto& [piece, values] : std::exchange(waiting_, {})) {
      pieces.push_back(piece);
      audio_.add(values);
    }
    waiting_samples_ = 0;
    for (size_t index = 0; const Rows& rows : audio_.run()) {
      // Pieces come in the order of their recordings.
      Recording& recording = recordings_.front();
      hearing.frame_samples != 0 ? add_frames(recording, pieces[index], rows)
                                 : add_vector(recording, pieces[index], rows[0]);
      ++index;
      if (--recording.pieces_left > 0) continue;
      finish(recording);
      recordings_.pop_front();
    }
  }

  /// Does `work`, and forgets all that is queued if that fails.
  void attempt(const auto& work) {
    try {
      work();
    } catch (...) {
      recordings_.clear();
      waiting_.clear();
      waiting_samples_ = 0;
      audio_.clear();
      if (summary_) summary_->clear();
      throw;
    }
  }

  const std::shared_ptr<const Model> model;
  const Hearing hearing;

 private:
  struct Recording {
    Receiver receiver;
    size_t pieces_left;
    AudioVectors result{};
    WeightedMean mean{};
  };

  TimeSpan seconds(int64_t first, int64_t end) const {
    const auto rate = static_cast<double>(hearing.sample_rate);
    return {static_cast<double>(first) / rate, static_cast<double>(end) / rate};
  }

  double windows_in(int64_t samples) const { return seconds(0, samples).end / kWindowSeconds; }

  void add_vector(Recording& recording, const AudioPiece& piece, std::span<const float> vector) const {
    recording.mean.add(vector, piece.weight);
    // A piece that is mostly the recording's start would be found for what is heard there.
    if (piece.wrapped <= piece.count)
      append(recording.result.windows, seconds(piece.first, piece.first + piece.count), vector);
  }

  void add_frames(Recording& recording, const AudioPiece& piece, const Rows& frames) const {
    const auto start_of = [&](int64_t frame) {
      return piece.first + (frame == frames.count ? piece.count : frame * hearing.frame_samples);
    };
    const int64_t windows = std::clamp<int64_t>(std::llround(windows_in(piece.count)), 1, frames.count);
    for (int64_t window = 0; window < windows; ++window) {
      const int64_t first = frames.count * window / windows;
      const int64_t end = frames.count * (window + 1) / windows;
      WeightedMean mean;
      for (int64_t frame = first; frame < end; ++frame) {
        mean.add(frames[frame]);
        if (keeps_frames_)
          append(recording.result.frames, seconds(start_of(frame), start_of(frame + 1)), frames[frame]);
      }
      append(recording.result.windows, seconds(start_of(first), start_of(end)), mean.value());
      recording.mean.add(mean.value(), static_cast<double>(end - first));
    }
  }

  /// Makes the song's vector and each window's from the pieces', which have a vector of zeros before and after them.
  AudioVectors summarize(Stage& stage, const TimedVectors& pieces) const {
    const int64_t count = std::ssize(pieces);
    const int64_t width = audio_.width();
    const auto framed = [&](int64_t first, int64_t end) {
      std::vector<float> rows((end - first + 2) * width);
      std::copy_n(&pieces.values[first * width], (end - first) * width, &rows[width]);
      return rows;
    };
    const int64_t longest = model->definition().checkpoint.metadata.integer("inferrel.chunk_length");
    const std::vector<Chunk> chunks = plan_chunks(count + 2, longest);
    const std::vector<float> all = framed(0, count);
    for (const Chunk& chunk : chunks) stage.add(std::span(all).subspan(chunk.first * width, chunk.count * width));
    std::vector<TimeSpan> times;
    const int64_t joined = std::max<int64_t>(1, std::llround(1 / windows_in(hearing.piece_samples)));
    for (int64_t first = 0; first < count; first += joined) {
      const int64_t end = std::min(first + joined, count);
      times.push_back({pieces.times[first].start, pieces.times[end - 1].end});
      stage.add(framed(first, end));
    }
    const std::vector<Rows> rows = stage.run();
    WeightedMean song;
    for (size_t chunk = 0; chunk < chunks.size(); ++chunk) song.add(rows[chunk][0], chunks[chunk].weight);
    AudioVectors result{song.value()};
    for (size_t window = 0; window < times.size(); ++window)
      append(result.windows, times[window], rows[chunks.size() + window][0]);
    return result;
  }

  void finish(Recording& recording) {
    AudioVectors& result = recording.result;
    if (summary_) {
      result = summarize(*summary_, result.windows);
    } else {
      result.song = recording.mean.value();
    }
    if (hearing.unit_length) make_unit_length(result.song);
    recording.receiver(std::move(result));
  }

  bool keeps_frames_;
  int64_t batch_samples_;
  ThreadPool pool_;
  Stage audio_;
  std::optional<Stage> summary_;
  std::deque<Recording> recordings_;
  std::vector<std::pair<AudioPiece, std::vector<float>>> waiting_;
  int64_t waiting_samples_ = 0;
};

AudioEmbedder::AudioEmbedder(std::shared_ptr<const Model> model, AudioOptions options)
    : queue_(std::make_unique<Queue>(std::move(model), options)) {}
AudioEmbedder::AudioEmbedder(AudioEmbedder&&) noexcept = default;
AudioEmbedder::~AudioEmbedder() = default;

const Model& AudioEmbedder::model() const { return *queue_->model; }
int64_t AudioEmbedder::sample_rate() const { return queue_->hearing.sample_rate; }
int64_t AudioEmbedder::width() const { return queue_->width(); }

void AudioEmbedder::check(std::span<const float> samples) const {
  // Far beyond any way of storing sound, and far from overflowing a spectrum.
  constexpr float kLoudest = 1e12F;
  if (const int64_t fewest = queue_->hearing.fewest_samples; std::ssize(samples) < fewest) {
    fail("{} samples are too few, since the model needs {} at {} Hz; give a longer recording", samples.size(), fewest,
         sample_rate());
  }
  if (!std::ranges::all_of(samples, [](float value) { return std::abs(value) <= kLoudest; }))
    fail("the recording has samples that are not finite, or absurdly large; get a sound copy of it");
}

void AudioEmbedder::add(std::span<const float> samples, Receiver receiver) {
  check(samples);
  queue_->attempt([&] { queue_->add(samples, std::move(receiver)); });
}

void AudioEmbedder::flush() {
  queue_->attempt([&] { queue_->run(); });
}

AudioVectors AudioEmbedder::embed(std::span<const float> samples) {
  AudioVectors result;
  add(samples, [&](AudioVectors vectors) { result = std::move(vectors); });
  flush();
  return result;
}

}  // namespace inferrel

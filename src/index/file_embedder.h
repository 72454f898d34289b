#pragma once

#include "engine/audio_embedder.h"
#include "engine/embedder.h"
#include "index/index.h"

namespace inferrel {

enum class Medium { audio, text };

/// A file as its model takes it.
struct Content {
  std::string digest{};
  std::vector<float> samples{};
  std::vector<PreparedText> passages{};
  std::vector<Place> lines{};  ///< Of the passages.
};

/// Turns files into items, and words into queries for them. Files are recordings if the model hears, and else texts.
/// One thread at a time may use it, but any may call `read`.
class FileEmbedder {
 public:
  using Receiver = std::function<void(Item)>;

  explicit FileEmbedder(std::shared_ptr<const Model> model);

  const Model& model() const { return *model_; }
  int64_t width() const { return audio_ ? audio_->width() : texts_.width(); }
  Medium medium() const { return audio_ ? Medium::audio : Medium::text; }

  /// Fails, naming the file, unless `add` will take it.
  Content read(const std::filesystem::path& path) const;
  /// Files share batches. Receivers are called in order, within this call, a later one or `flush`. Items have no name.
  void add(Content content, Receiver receiver);
  void flush();
  /// Forgets what is queued, as its receivers may not outlast a failure.
  void discard();
  /// Reads and embeds files, the next while one runs, and hands over each one's whole vector.
  void embed(std::span<const std::string> files, const std::function<void(size_t, std::vector<float>)>& receiver);

  std::vector<std::vector<float>> queries(std::span<const std::string> texts);

  /// The unit vectors of two fixed inputs, end to end. An index knows its model by them, so they must never change.
  std::vector<float> fingerprint(Medium medium);

 private:
  Content read_text(const std::filesystem::path& path) const;

  std::shared_ptr<const Model> model_;
  Embedder texts_;
  std::optional<AudioEmbedder> audio_;
  std::optional<std::string> document_prompt_;
  std::optional<std::string> query_prompt_;
  std::vector<PreparedText> passages_;  ///< Those of `waiting_`.
  int64_t tokens_ = 0;
  std::vector<std::pair<Item, Receiver>> waiting_;
};

/// The samples, if the embedder will take them. `name` is for the message if it will not.
std::vector<float> checked_recording(std::vector<float> samples, std::string_view name, const AudioEmbedder& embedder);

/// The two sounds of a fingerprint: noise, and a chord over faint noise.
std::vector<std::vector<float>> fingerprint_sounds(int64_t sample_rate);

}  // namespace inferrel

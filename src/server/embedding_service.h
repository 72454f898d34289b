#pragma once

#include <deque>
#include <thread>
#include <variant>

#include "engine/audio_embedder.h"
#include "engine/embedder.h"
#include "server/caller.h"

namespace inferrel::server {

/// Runs a model's encoders on a thread of its own, with the inputs of all waiting clients in shared batches. Clients
/// take turns, so a large request does not hold up a small one. Any thread may call any member.
class EmbeddingService {
 public:
  /// A text to embed, a pair to score, or a recording's samples.
  using Input = std::variant<PreparedText, TokenPair, std::vector<float>>;
  /// One row, or one for each token if the model does not pool.
  using Result = std::vector<std::vector<float>>;

  EmbeddingService(const std::shared_ptr<const Model>& model, int64_t queue_limit);
  ~EmbeddingService();

  // For their const members, which prepare and check inputs.
  const Embedder& texts() const { return texts_; }
  /// Fails if the model cannot hear.
  const AudioEmbedder& audio() const;
  /// Cuts the end off a text that is too long for the model.
  void truncate(PreparedText& text) const;

  /// A result for each input, in order. Throws a Failure if the queue is full, the model fails or the caller leaves.
  std::vector<Result> run(std::vector<Input> inputs, const Caller& caller);

 private:
  struct Job;
  struct Item {
    std::shared_ptr<Job> job;
    size_t index;
  };

  void work();
  int64_t size_of(const Input& input) const;
  std::vector<Item> take_batch();
  void evaluate(std::span<const Item> batch);
  void evaluate_or_fail(std::span<const Item> batch);

  Embedder texts_;
  std::optional<AudioEmbedder> audio_;
  int64_t batch_tokens_;
  int64_t queue_limit_;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<std::shared_ptr<Job>> jobs_;  ///< Those with inputs that are yet to be taken.
  bool stopping_ = false;
  std::jthread worker_;
};

}  // namespace inferrel::server

#pragma once

#include <functional>

#include "engine/model.h"

namespace inferrel {

/// Turns texts or recordings into vectors, many at once and each whole. One thread at a time may use it.
class Embedder {
 public:
  /// Given each input's result, in order: one row, or one for each token or frame if the model does not pool.
  using Receiver = std::function<void(size_t index, const Rows& vectors)>;

  explicit Embedder(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

  void embed_tokens(std::span<const std::vector<Token>> texts, const Receiver& receiver);
  /// Samples at the model's rate.
  void embed_audio(std::span<const std::vector<float>> recordings, const Receiver& receiver);

 private:
  template <class Element>
  void embed(Entry entry, std::span<const std::vector<Element>> inputs, int64_t batch_size, const Receiver& receiver);

  std::shared_ptr<const Model> model_;
  std::map<Entry, std::unique_ptr<Executor>> executors_;
};

/// Scales a vector to length 1, unless it is zero.
void make_unit_length(std::span<float> vector);

}  // namespace inferrel

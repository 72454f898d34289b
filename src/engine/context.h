#pragma once

#include "engine/model.h"
#include "engine/scheduler.h"

namespace inferrel {

struct ContextOptions {
  int64_t length = 0;              ///< Of one sequence. 0: the model's own, or as much of it as fits in memory.
  std::optional<int64_t> batch{};  ///< Tokens evaluated at once. By default, what suits the device.
  int64_t memory = 0;              ///< For all sequences' states. 0: what the device has free, less room to work in.
};

/// Generates with a model, for any number of sequences at once. It owns all that changes: buffers, states and the
/// prefix cache. One thread at a time may use it.
class Context {
 public:
  explicit Context(std::shared_ptr<const Model> model, const ContextOptions& options = {});

  const Model& model() const { return *model_; }
  int64_t length() const { return length_; }
  int64_t batch() const { return batch_; }

  /// Queues a request. Fails at once if it can never be served.
  std::shared_ptr<Sequence> submit(Request request);
  /// Evaluates one batch. False once nothing is left to do.
  bool step();
  /// Submits a request and steps until it finishes. Throws its error, if it meets one.
  std::shared_ptr<Sequence> complete(Request request);

 private:
  void encode_sources(std::span<const Scheduler::Turn> turns);
  Rows decode(std::span<const Scheduler::Turn> turns);

  std::shared_ptr<const Model> model_;
  StateLayout layout_;
  int64_t batch_;
  int64_t memory_;
  int64_t length_;
  Scheduler scheduler_;
  Sampler sampler_;
  std::unique_ptr<Executor> decoder_;
  std::unique_ptr<Executor> encoder_;
  std::vector<Segment> segments_;
  std::vector<Token> tokens_;
};

}  // namespace inferrel

#pragma once

#include <filesystem>

#include "engine/model.h"
#include "engine/sequence.h"

namespace inferrel {

class Stepper;

struct ContextOptions {
  int64_t length = 0;              ///< Of one sequence. 0: the model's own, or as much of it as fits in memory.
  std::optional<int64_t> batch{};  ///< Tokens evaluated at once. By default, what suits the device.
  int64_t memory = 0;              ///< For all sequences' states. 0: what the device has free, less room to work in.
  int64_t parallel = 64;           ///< The most sequences that run at once.
  /// The most of `memory` that the prefix cache keeps. By default half of it up to 8 GiB, but one whole context at
  /// least.
  std::optional<int64_t> cache_memory{};
  std::filesystem::path cache_folder{};            ///< If given, the prefix cache is kept there too.
  int64_t cache_folder_bytes = int64_t{16} << 30;  ///< For all models that share the folder.
  int64_t draft_length = 32;                       ///< The most tokens guessed ahead. 0: no speculation.
  std::shared_ptr<const Model> draft_model{};      ///< Guesses where the text so far gives no hint.
};

/// A prompt that the context cannot hold.
class PromptTooLong : public Error {
 public:
  PromptTooLong(const std::string& message, int64_t tokens, int64_t length)
      : Error(message), prompt_tokens(tokens), context_length(length) {}

  int64_t prompt_tokens;
  int64_t context_length;
};

/// Generates with a model, for any number of sequences at once. It owns all that changes: buffers, states and the
/// prefix cache. One thread at a time may use it; see Service for more.
class Context {
 public:
  explicit Context(std::shared_ptr<const Model> model, const ContextOptions& options = {});
  ~Context();

  // Any thread may call these five.
  const Model& model() const { return *model_; }
  int64_t length() const { return length_; }
  int64_t batch() const { return batch_; }
  int64_t parallel() const { return parallel_; }
  /// Fails if the request can never be served.
  std::shared_ptr<Sequence> prepare(Request request) const;

  /// Queues a prepared sequence.
  void start(std::shared_ptr<Sequence> sequence);
  /// Prepares and starts.
  std::shared_ptr<Sequence> submit(Request request);
  /// Evaluates one batch. False once nothing is left to do.
  bool step();
  /// Submits a request and steps until it finishes. Throws its error, if it meets one.
  std::shared_ptr<Sequence> complete(Request request);
  void cancel_all();
  /// Writes a little of the prefix cache to its folder. False once all of it is there. The destructor writes the rest.
  bool save();
  /// Fills `status`, whose memory it reuses.
  void report(ContextStatus& status) const;

 private:
  std::shared_ptr<const Model> model_;
  int64_t batch_;
  int64_t parallel_;
  int64_t length_ = 0;
  std::unique_ptr<Stepper> stepper_;
};

}  // namespace inferrel

#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "base/error.h"
#include "engine/sampler.h"
#include "memory/sequence_state.h"

namespace inferrel {

enum class Finish {
  running,
  end_token,  ///< The model ended its text.
  stopped,    ///< A callback or cancel() did.
  length,     ///< `max_tokens` or the end of the context was reached.
  error,
};

/// Callbacks run inside Context::step. An exception from one ends that sequence alone.
struct Request {
  std::vector<Token> prompt;
  std::vector<Token> source{};  ///< The encoder's input, for a model that has one.
  int64_t max_tokens = std::numeric_limits<int64_t>::max();
  SamplingOptions sampling{};
  std::vector<Token> end_tokens{};
  bool use_cache = true;

  /// Given each new token but an end token. False stops the sequence.
  std::function<bool(Token)> on_token{};
  /// Given the logits that follow each token, from position `first_logits` on.
  std::function<void(int64_t position, std::span<const float> logits)> on_logits{};
  int64_t first_logits = 0;
  std::function<void()> on_finish{};
};

/// A request on its way through a Context. It owns its tokens and, while it runs, its state.
class Sequence {
 public:
  /// It ends, at the latest, when it has `context_length` tokens.
  Sequence(Request request, int64_t context_length);

  Finish finish() const { return finish_; }
  /// Throws the error that ended the sequence, if one did.
  void check() const;
  /// Takes effect at the next step. Any thread may call it.
  void cancel() { cancelled_ = true; }

  std::span<const Token> generated() const { return std::span(tokens_).subspan(request_.prompt.size()); }
  /// Tokens of the prompt that the cache spared.
  int64_t cached_tokens() const { return cached_tokens_; }

 private:
  friend class Context;
  friend class Scheduler;

  /// Only once the scheduler has admitted it.
  SequenceState& state() { return state_.value(); }  // NOLINT(bugprone-unchecked-optional-access)
  int64_t evaluated() const { return state_ ? state_->length() : 0; }
  int64_t pending() const { return std::ssize(tokens_) - evaluated(); }
  /// The first position whose logits are still wanted.
  int64_t first_output() const;
  /// Takes in the logits of the last tokens evaluated, and samples if the prompt is through.
  void accept(const Rows& logits, Sampler& sampler);
  /// Runs `work`, and lets an exception from it end this sequence alone.
  void guarded(const auto& work) {
    try {
      work();
    } catch (...) {
      end_with(std::current_exception());
    }
  }
  void end_with(std::exception_ptr error) {
    finish_ = Finish::error;
    error_ = std::move(error);
  }

  Request request_;
  int64_t final_length_;
  std::vector<Token> tokens_;
  std::optional<SequenceState> state_;
  int64_t cached_tokens_ = 0;
  std::atomic<bool> cancelled_ = false;
  Finish finish_ = Finish::running;
  std::exception_ptr error_;
};

}  // namespace inferrel

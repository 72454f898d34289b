#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <optional>

#include "base/error.h"
#include "engine/request.h"
#include "engine/speculation.h"
#include "engine/status.h"
#include "memory/sequence_state.h"

namespace inferrel {

enum class Finish {
  running,
  end_token,  ///< The model ended its text.
  stopped,    ///< A callback or cancel() did.
  length,     ///< `max_tokens` or the end of the context was reached.
  error,
};

/// A request on its way through a Context. It owns its tokens and, while it runs, its state.
///
/// Any thread may call cancel(), wait(), finish() and cached_tokens() at any time. The rest is for callbacks, for the
/// context's own thread, and for anyone once on_finish has been called.
class Sequence {
 public:
  /// It ends, at the latest, when it has `context_length` tokens.
  Sequence(Request request, int64_t context_length);

  Finish finish() const { return finish_; }
  /// Throws the error that ended the sequence, if one did.
  void check() const;
  /// Takes effect at the next step.
  void cancel() { cancelled_ = true; }
  /// Returns when on_finish has. Another thread must be stepping the context, as a Service does.
  void wait() const { retired_.wait(false); }

  std::span<const Token> generated() const { return std::span(tokens_).subspan(request_.prompt.size()); }
  /// Tokens of the prompt that the cache spared. It is known before the first token.
  int64_t cached_tokens() const { return cached_tokens_; }
  Usage usage() const;

 private:
  friend class Scheduler;
  friend class Stepper;
  using Clock = std::chrono::steady_clock;

  /// Only once the scheduler has admitted it.
  SequenceState& state() { return state_.value(); }  // NOLINT(bugprone-unchecked-optional-access)
  int64_t evaluated() const { return state_ ? state_->length() : 0; }
  int64_t pending() const { return std::ssize(tokens_) - evaluated(); }
  /// Whether it is past its prompt, but for the few tokens that a wrong draft makes a recurrent state read again.
  bool is_generating() const { return state_ && !generated().empty() && pending() <= kLongestDraft + 1; }
  /// The first position whose logits are still wanted.
  int64_t first_output() const;
  /// How many of a row's largest logits it needs, or 0 for all.
  int64_t shortlist() const;
  /// Takes in the logits that follow the token at `position`, and samples if that is the last. If there are `ids`, the
  /// logits are a shortlist.
  void accept(int64_t position, std::span<float> logits, std::span<const Token> ids, Sampler& sampler);
  void show(int64_t position, std::span<const float> logits, std::optional<Token> next);
  void append(Token token);
  /// Runs on_finish, and wakes those who wait.
  void conclude();
  /// Runs `work`, and lets an exception from it end this sequence alone.
  void guarded(const auto& work) {
    try {
      work();
    } catch (...) {
      end_with(std::current_exception());
    }
  }
  void end_with(std::exception_ptr error) {
    if (finish_ == Finish::error) return;  // the first is the cause, and another thread may be reading it
    error_ = std::move(error);
    finish_ = Finish::error;
  }

  Request request_;
  int64_t final_length_;
  std::vector<Token> tokens_;
  std::optional<SequenceState> state_;
  int64_t id_ = 0;
  int64_t scored_;  ///< The first position that on_logprobs has not had.
  std::vector<float> unchanged_logits_;
  std::vector<int64_t> checkpoints_;  ///< In order.
  std::unique_ptr<Speculation> speculation_;
  bool may_speculate_ = true;
  bool was_short_alone_ = false;
  bool is_suspect_ = false;    ///< Its last batch failed, so it gets the next to itself.
  bool is_in_flight_ = false;  ///< In a batch that has started and not finished.
  int64_t drafted_ = 0;
  int64_t accepted_ = 0;
  Clock::time_point submitted_ = Clock::now();
  std::optional<Clock::time_point> started_, first_token_, ended_;
  std::atomic<int64_t> cached_tokens_ = 0;
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> retired_ = false;
  std::atomic<Finish> finish_ = Finish::running;
  std::exception_ptr error_;
};

}  // namespace inferrel

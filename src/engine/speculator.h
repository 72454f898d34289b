#pragma once

#include "engine/context.h"
#include "engine/step_costs.h"

namespace inferrel {

/// Guesses the next tokens of generating sequences: what followed their last tokens before, in their own text or in an
/// earlier answer, or else what a draft model would write. It guesses only as far as is likely to save time.
class Speculator {
 public:
  struct Options {
    int64_t longest;
    int64_t vocabulary;
    bool misses_repeat;  ///< After a wrong guess the right ones are evaluated again, as a recurrent state needs.
  };

  /// `draft_context` may be null.
  Speculator(const Options& options, std::unique_ptr<Context> draft_context);

  /// Fills drafts, with at most `room` tokens in all, for a batch that has `rows` without them.
  void propose(std::span<Speculation* const> sequences, int64_t rows, int64_t room);
  void observe_step(int64_t sequences, int64_t rows, double seconds) { costs_.observe(sequences, rows, seconds); }
  /// Keeps a finished answer to guess from.
  void remember(std::span<const Token> answer);

 private:
  /// The tokens that a step is expected to yield, and its work.
  struct Outlook {
    double tokens;
    double rows;
    int64_t room;
  };
  /// One more token for a draft.
  struct Offer {
    double chance;  ///< That it and all before it are right.
    double rows;
    Speculation* sequence;
  };

  double chance(const Speculation& sequence, size_t kind) const;
  void score(Speculation& sequence, size_t kind, bool hit);
  std::span<const Token> source(const Speculation& sequence) const;
  void search(Speculation& sequence, int64_t known) const;
  void follow(Speculation& sequence);
  double rows_for(int64_t index, double before, double chance) const;
  void copy_matches(std::span<Speculation* const> sequences, Outlook outlook);

  bool is_ready(Speculation& sequence);
  void send(Speculation& sequence, int64_t count);
  void ask_model(std::span<Speculation* const> sequences, Outlook& outlook);

  Options options_;
  std::unique_ptr<Context> draft_context_;
  TextIndex answers_;
  HitRates rates_{};
  StepCosts costs_;
  double draft_cost_ = 0.1;  ///< Of a step of the draft model, in steps of one row of the main one.
  std::vector<Offer> offers_;
  std::vector<Speculation*> askers_;
};

}  // namespace inferrel

#pragma once

#include "engine/context.h"
#include "engine/pipeline.h"
#include "engine/scheduler.h"
#include "engine/speculator.h"

namespace inferrel {

/// A context's working parts. A step plans a batch, adds guesses to it, runs it, and hands out the results.
///
/// If the model is split over devices, a step starts as many batches as keep them busy, and finishes the oldest.
class Stepper {
 public:
  /// Every size in `options` has been decided.
  Stepper(const Model& model, const ContextOptions& options, std::unique_ptr<Context> draft_context);
  ~Stepper();

  void add(std::shared_ptr<Sequence> sequence);
  bool step();
  void cancel_all();
  bool save(bool wait);
  void report(ContextStatus& status) const;

 private:
  using Turn = Scheduler::Turn;

  /// A batch that has been started.
  struct Flight {
    std::vector<Turn> turns;
    std::optional<Sequence::Clock::time_point> start;  ///< If it tells the speculator what a step costs.
    int64_t rows = 0;
  };

  void retire();
  bool launch();
  void land();
  void release(std::span<const Turn> turns);
  bool add_drafts(std::span<Turn> turns);
  void encode_sources(std::span<const Turn> turns);
  Batch gather(std::span<const Turn> turns);
  void absorb(const Turn& turn, const Rows& logits, std::span<const Token> ids);
  void recover_from_nan(Sequence& sequence, bool had_draft);
  void recover_from_failure(std::span<const Turn> turns, const std::exception_ptr& error);

  StateLayout layout_;
  std::unique_ptr<Pipeline> decoder_;
  std::unique_ptr<Executor> encoder_;
  PagePool pool_;
  PrefixCache cache_;
  Scheduler scheduler_;
  Sampler sampler_;
  std::optional<Speculator> speculator_;
  std::vector<Speculation*> speculations_;
  std::vector<Segment> segments_;
  std::vector<Token> tokens_;
  std::vector<Flight> flights_;  ///< The oldest first. Those after `in_flight_` only keep their memory.
  size_t in_flight_ = 0;
  int64_t added_ = 0;
  int64_t finished_ = 0;
  int64_t steps_ = 0;
  Usage total_;
};

}  // namespace inferrel

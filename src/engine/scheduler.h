#pragma once

#include <memory>
#include <vector>

#include "engine/sequence.h"
#include "memory/prefix_cache.h"

namespace inferrel {

/// Decides which tokens make the next batch, and who gets the memory for them.
///
/// Every generating sequence gets its token first; prompts fill the rest of the batch, oldest first. When memory runs
/// short the cache gives way, then the youngest sequences, which start again later and come to the same tokens.
class Scheduler {
 public:
  struct Limits {
    int64_t tokens;   ///< In a batch.
    int64_t outputs;  ///< Rows of logits in a batch.
  };

  /// A sequence's share of a batch.
  struct Turn {
    Sequence* sequence;
    int64_t count;
    int64_t outputs;
  };

  /// `memory` must hold any one sequence.
  Scheduler(const StateLayout& layout, Device& device, int64_t memory, Limits limits);
  ~Scheduler();

  void add(std::shared_ptr<Sequence> sequence) { sequences_.push_back(std::move(sequence)); }
  bool idle() const { return sequences_.empty(); }
  /// Each sequence in the result has the state that its turn needs.
  std::span<const Turn> plan();
  /// Lets go of the sequences that have finished or been cancelled, and keeps their states for later prompts.
  void retire();

 private:
  bool admit(Sequence& sequence);
  bool make_room(size_t index, int64_t count);

  const StateLayout& layout_;
  Limits limits_;
  PagePool pool_;
  PrefixCache cache_;
  std::vector<std::shared_ptr<Sequence>> sequences_;  ///< The oldest first.
  std::vector<Turn> turns_;
};

}  // namespace inferrel

#pragma once

#include <memory>
#include <vector>

#include "engine/sequence.h"
#include "memory/prefix_cache.h"

namespace inferrel {

/// Decides which tokens make the next batch, and who gets the memory for them.
///
/// Every generating sequence gets its token first, and prompts fill the rest of the batch. When memory runs short the
/// cache gives way, then the youngest sequences, which start again later and come to the same tokens.
class Scheduler {
 public:
  struct Limits {
    int64_t tokens;     ///< In a batch.
    int64_t outputs;    ///< Rows of logits in a batch.
    int64_t sequences;  ///< That run at once.
    int64_t batches;    ///< In flight at once.
  };

  /// A sequence's share of a batch.
  struct Turn {
    Sequence* sequence;
    int64_t count;
    int64_t outputs;
  };

  /// The pool must hold any one sequence.
  Scheduler(const StateLayout& layout, PagePool& pool, PrefixCache& cache, Limits limits)
      : layout_(layout), pool_(pool), cache_(cache), limits_(limits) {}

  const Limits& limits() const { return limits_; }
  /// The oldest first.
  std::span<const std::shared_ptr<Sequence>> sequences() const { return sequences_; }
  void add(std::shared_ptr<Sequence> sequence) { sequences_.push_back(std::move(sequence)); }

  /// Each sequence in the result has the state that its turn needs. Those in flight are left alone, here and by
  /// retire().
  std::span<Turn> plan();
  /// Adds `count` guessed tokens to a turn, unless that would take another sequence's memory.
  bool extend(Turn& turn, int64_t count);
  /// Counts a turn as evaluated, all but its last `wrong` tokens.
  void advance(const Turn& turn, int64_t wrong);
  /// Removes a sequence that has finished or been cancelled, if there is one, and keeps its state for later prompts.
  std::shared_ptr<Sequence> retire();
  /// Gives the device all memory that no running sequence holds.
  void release_memory();

 private:
  int64_t peak_bytes(const Sequence& sequence) const;
  bool fits(const Sequence& sequence, int64_t cached);
  bool waits_for_another(const Sequence& sequence, int64_t cached);
  void start(Sequence& sequence, PrefixCache::Match match);
  void admit();
  int64_t largest_chunk(const Sequence& sequence, const Turn& so_far, const Limits& left) const;
  void list_turns();
  void share_out();
  bool make_room(const Turn& turn);
  void set_aside(Sequence& sequence);

  const StateLayout& layout_;
  PagePool& pool_;
  PrefixCache& cache_;
  Limits limits_;
  std::vector<std::shared_ptr<Sequence>> sequences_;
  std::vector<Turn> turns_;
  std::vector<Turn*> prompts_;
  std::vector<const std::byte*> held_pages_;
};

}  // namespace inferrel

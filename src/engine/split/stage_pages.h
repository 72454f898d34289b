#pragma once

#include "memory/sequence_state.h"

namespace inferrel::split {

/// A stage's share of the sequences' states.
///
/// The leader's scheduler deals in pages for all layers, at addresses that have no memory behind them. For each such
/// address that a batch uses, a stage keeps a real page for its own layers.
class StagePages {
 public:
  StagePages(std::span<const StateSpec> states, const Program& program, Device& device);

  /// A sequence of `length` tokens, from its pages' addresses in each part. 0 is a page behind the window.
  SequenceState state_at(int64_t length, const std::array<std::span<const int64_t>, Part::kAll.size()>& addresses);
  /// If memory is short, it is the batch that reads the copy that fails.
  void copy(int64_t to, int64_t from);
  void release(int64_t begin, int64_t end);

 private:
  struct Held {
    Page page;
    int64_t bytes;
  };

  Page page_at(int64_t address, int64_t bytes, bool is_read);

  StateLayout layout_;
  PagePool pool_;
  std::map<int64_t, Held> held_;
};

}  // namespace inferrel::split

#pragma once

#include <optional>

#include "memory/page_pool.h"

namespace inferrel {

/// A model's states, with the size that its device gives a page of each.
class StateLayout {
 public:
  StateLayout(std::span<const StateSpec> specs, const Program& program);

  /// The most that one sequence holds on its way to `length` tokens in steps of up to `step`, with an encoder input
  /// of `encoded` tokens.
  int64_t peak_bytes(int64_t length, int64_t step, int64_t encoded) const;

 private:
  friend class SequenceState;

  std::span<const StateSpec> specs_;
  std::vector<int64_t> page_bytes_;
};

/// What one sequence remembers: a page table for each of its model's states.
class SequenceState {
 public:
  SequenceState(const StateLayout& layout, PagePool& pool);
  SequenceState(SequenceState&&) = default;
  SequenceState& operator=(SequenceState&&) = default;

  /// Tokens evaluated so far.
  int64_t length() const { return length_; }
  std::span<const PageTable> tables() const { return tables_; }

  /// Makes room for `count` more tokens and an encoder input of `encoded`. False if the pool is short.
  bool reserve(int64_t count, int64_t encoded);
  /// Counts tokens as evaluated, and lets go of the pages that have left their window.
  void advance(int64_t count);

  /// How many of its first `length` tokens prefix() can keep: whole pages only, and none if a state has lost them.
  int64_t shareable(int64_t length) const;
  /// The state after `length` tokens, as shareable() gave it. Its pages are shared; they are full, so nobody writes
  /// them.
  SequenceState prefix(int64_t length) const;

 private:
  SequenceState(const SequenceState&) = default;

  const StateLayout* layout_;
  PagePool* pool_;
  int64_t length_ = 0;
  std::vector<std::vector<Page>> pages_;
  std::vector<PageTable> tables_;  ///< The same, as the device reads it.
};

}  // namespace inferrel

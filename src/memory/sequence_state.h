#pragma once

#include <array>

#include "memory/page_pool.h"

namespace inferrel {

/// States that come and go together share their pages, so that a page is taken, shared or copied once for all layers.
struct Part {
  enum Kind { full, windowed, recurrent, encoded };
  static constexpr std::array kAll{full, windowed, recurrent, encoded};
};

Part::Kind part_of(const StateSpec& spec);

/// Where a model's states lie in the pages of each part, in the sizes that its device gives them.
class StateLayout {
 public:
  StateLayout(std::span<const StateSpec> specs, const Program& program);

  /// 0 if the model has no such part.
  int64_t page_bytes(Part::Kind part) const { return page_bytes_[part]; }
  bool has(Part::Kind part) const { return page_bytes_[part] > 0; }
  /// Whether a state loses its past, so that a sequence can resume only from where its state was kept.
  bool forgets() const { return has(Part::windowed) || has(Part::recurrent); }
  /// The first windowed page that the token at `position` reads.
  int64_t first_windowed_page(int64_t position) const;
  /// The most that one sequence holds on its way to `length` tokens in steps of up to `step`, with an encoder input
  /// of `encoded` tokens.
  int64_t peak_bytes(int64_t length, int64_t step, int64_t encoded) const;

 private:
  friend class SequenceState;
  struct Place {
    Part::Kind part;
    int64_t offset;
  };

  int64_t page_count(Part::Kind part, int64_t length, int64_t encoded) const;

  std::vector<Place> places_;  ///< For each state.
  std::array<int64_t, Part::kAll.size()> page_bytes_{};
  int64_t window_ = 0;  ///< The widest.
};

/// What one sequence remembers: a page table for each of its model's states.
///
/// Others may share its pages. It only appends to keys and values, so what they saw stays; a recurrent state, and a
/// half-filled page that it got from another, it copies before writing.
class SequenceState {
 public:
  using Pages = std::array<std::vector<Page>, Part::kAll.size()>;

  /// After `length` tokens, whose pages are those given.
  SequenceState(const StateLayout& layout, PagePool& pool, int64_t length = 0, const Pages& pages = {});
  SequenceState(SequenceState&&) = default;
  SequenceState& operator=(SequenceState&&) = default;

  /// Tokens evaluated so far.
  int64_t length() const { return length_; }
  std::span<const PageTable> tables() const { return tables_; }
  /// Those behind a window are null.
  std::span<const Page> pages(Part::Kind part) const { return pages_[part]; }

  /// Makes room to write `count` more tokens and an encoder input of `encoded`. False if the pool is short.
  bool reserve(int64_t count, int64_t encoded);
  /// The same for tokens that may be taken back.
  bool reserve_on_trial(int64_t count, int64_t encoded);
  /// Counts `written` tokens as evaluated, of which only `right` were. Having no way back, a recurrent state then
  /// keeps none.
  void advance(int64_t written, int64_t right);
  /// Lets go of the pages that have left the window.
  void slide();

 private:
  void set_page(Part::Kind part, size_t index, Page page);
  bool own(Part::Kind part, size_t index);

  const StateLayout* layout_;
  PagePool* pool_;
  int64_t length_;
  Pages pages_;
  std::vector<PageTable> tables_;  ///< The same, as the device reads it.
  bool borrows_last_page_;
  int64_t slid_ = 0;   ///< Windowed pages let go of.
  Page before_trial_;  ///< The recurrent state.
};

}  // namespace inferrel

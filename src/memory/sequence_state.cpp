#include "memory/sequence_state.h"

#include <algorithm>
#include <utility>

namespace inferrel {
namespace {

constexpr int64_t kAlignment = 256;

}  // namespace

Part::Kind part_of(const StateSpec& spec) {
  if (spec.kind == StateSpec::history) return spec.window == 0 ? Part::full : Part::windowed;
  return spec.kind == StateSpec::recurrent ? Part::recurrent : Part::encoded;
}

StateLayout::StateLayout(std::span<const StateSpec> specs, const Program& program) {
  for (const StateSpec& spec : specs) {
    const Part::Kind part = part_of(spec);
    places_.push_back({part, page_bytes_[part]});
    page_bytes_[part] += round_up(program.page_bytes(spec), kAlignment);
    window_ = std::max(window_, spec.window);
  }
}

int64_t StateLayout::first_windowed_page(int64_t position) const {
  return std::max<int64_t>(0, position - window_ + 1) / kPageTokens;
}

int64_t StateLayout::page_count(Part::Kind part, int64_t length, int64_t encoded) const {
  if (!has(part)) return 0;
  return part == Part::recurrent ? 1 : ceil_div(part == Part::encoded ? encoded : length, kPageTokens);
}

int64_t StateLayout::peak_bytes(int64_t length, int64_t step, int64_t encoded) const {
  // A window seldom starts where a page does.
  const int64_t in_window = std::min(length, window_ + std::min(step, length) + kPageTokens);
  int64_t bytes = 0;
  for (const Part::Kind part : Part::kAll) {
    bytes += page_count(part, part == Part::windowed ? in_window : length, encoded) * page_bytes_[part];
  }
  return bytes;
}

SequenceState::SequenceState(const StateLayout& layout, PagePool& pool, int64_t length, const Pages& pages)
    : layout_(&layout),
      pool_(&pool),
      length_(length),
      tables_(layout.places_.size()),
      borrows_last_page_(length % kPageTokens != 0) {
  for (const Part::Kind part : Part::kAll) {
    for (size_t index = 0; index < pages[part].size(); ++index) set_page(part, index, pages[part][index]);
  }
}

void SequenceState::set_page(Part::Kind part, size_t index, Page page) {
  for (size_t state = 0; state < tables_.size(); ++state) {
    const StateLayout::Place& place = layout_->places_[state];
    if (place.part != part) continue;
    if (index == tables_[state].size()) tables_[state].emplace_back();
    tables_[state][index] = page ? page.get() + place.offset : nullptr;
  }
  if (index == pages_[part].size()) pages_[part].emplace_back();
  pages_[part][index] = std::move(page);
}

bool SequenceState::own(Part::Kind part, size_t index) {
  if (index >= pages_[part].size() || pages_[part][index].use_count() == 1) return true;
  Page copy = pool_->take(layout_->page_bytes(part));
  if (!copy) return false;
  pool_->device().copy(copy.get(), pages_[part][index].get(), layout_->page_bytes(part));
  set_page(part, index, std::move(copy));
  return true;
}

bool SequenceState::reserve(int64_t count, int64_t encoded) {
  const auto missing = [&](Part::Kind part) {
    return std::max<int64_t>(0, layout_->page_count(part, length_ + count, encoded) - std::ssize(pages_[part]));
  };
  int64_t bytes = 0;
  for (const Part::Kind part : Part::kAll) bytes += missing(part) * layout_->page_bytes(part);
  if (bytes > pool_->free_bytes() || !own(Part::recurrent, 0)) return false;
  if (borrows_last_page_) {
    if (!own(Part::full, length_ / kPageTokens) || !own(Part::windowed, length_ / kPageTokens)) return false;
    borrows_last_page_ = false;
  }
  for (const Part::Kind part : Part::kAll) {
    while (missing(part) > 0) {
      Page page = pool_->take(layout_->page_bytes(part));
      if (!page) return false;
      set_page(part, pages_[part].size(), std::move(page));
    }
  }
  return true;
}

bool SequenceState::reserve_on_trial(int64_t count, int64_t encoded) {
  // Holding on to the recurrent state makes it a shared one, which reserve() copies.
  if (!pages_[Part::recurrent].empty()) before_trial_ = pages_[Part::recurrent][0];
  if (reserve(count, encoded)) return true;
  before_trial_.reset();
  return false;
}

void SequenceState::advance(int64_t written, int64_t right) {
  Page before = std::exchange(before_trial_, nullptr);
  if (before && right < written) {
    set_page(Part::recurrent, 0, std::move(before));
  } else {
    length_ += right;
  }
}

void SequenceState::slide() {
  if (!layout_->has(Part::windowed)) return;
  for (; slid_ < layout_->first_windowed_page(length_); ++slid_) {
    if (pages_[Part::windowed][slid_]) set_page(Part::windowed, slid_, nullptr);
  }
}

}  // namespace inferrel

#include "memory/sequence_state.h"

#include <algorithm>

namespace inferrel {
namespace {

int64_t page_count(const StateSpec& spec, int64_t length, int64_t encoded) {
  return spec.kind == StateSpec::recurrent ? 1
                                           : ceil_div(spec.kind == StateSpec::encoded ? encoded : length, kPageTokens);
}

/// The first page that the token at `position` reads.
int64_t first_page(const StateSpec& spec, int64_t position) {
  return spec.window == 0 ? 0 : std::max<int64_t>(0, position - spec.window + 1) / kPageTokens;
}

}  // namespace

StateLayout::StateLayout(std::span<const StateSpec> specs, const Program& program) : specs_(specs) {
  for (const StateSpec& spec : specs) page_bytes_.push_back(program.page_bytes(spec));
}

int64_t StateLayout::peak_bytes(int64_t length, int64_t step, int64_t encoded) const {
  int64_t bytes = 0;
  for (size_t state = 0; state < specs_.size(); ++state) {
    const StateSpec& spec = specs_[state];
    // A window seldom starts where a page does.
    const int64_t held =
        spec.window == 0 ? length : std::min(length, spec.window + std::min(step, length) + kPageTokens);
    bytes += page_count(spec, held, encoded) * page_bytes_[state];
  }
  return bytes;
}

SequenceState::SequenceState(const StateLayout& layout, PagePool& pool)
    : layout_(&layout), pool_(&pool), pages_(layout.specs_.size()), tables_(layout.specs_.size()) {}

bool SequenceState::reserve(int64_t count, int64_t encoded) {
  const auto missing = [&](size_t state) {
    return std::max<int64_t>(0,
                             page_count(layout_->specs_[state], length_ + count, encoded) - std::ssize(pages_[state]));
  };
  int64_t bytes = 0;
  for (size_t state = 0; state < pages_.size(); ++state) bytes += missing(state) * layout_->page_bytes_[state];
  if (bytes > pool_->free_bytes()) return false;
  for (size_t state = 0; state < pages_.size(); ++state) {
    while (missing(state) > 0) {
      Page page = pool_->take(layout_->page_bytes_[state]);
      if (!page) return false;
      tables_[state].push_back(page.get());
      pages_[state].push_back(std::move(page));
    }
  }
  return true;
}

void SequenceState::advance(int64_t count) {
  for (size_t state = 0; state < pages_.size(); ++state) {
    const StateSpec& spec = layout_->specs_[state];
    for (int64_t page = first_page(spec, length_); page < first_page(spec, length_ + count); ++page) {
      pages_[state][page].reset();
      tables_[state][page] = nullptr;
    }
  }
  length_ += count;
}

int64_t SequenceState::shareable(int64_t length) const {
  length = std::min(length, length_) / kPageTokens * kPageTokens;
  const bool kept = std::ranges::all_of(layout_->specs_, [&](const StateSpec& spec) {
    return spec.kind == StateSpec::history && first_page(spec, length) == first_page(spec, length_);
  });
  return kept ? length : 0;
}

SequenceState SequenceState::prefix(int64_t length) const {
  SequenceState shared(*this);
  shared.length_ = length;
  for (size_t state = 0; state < pages_.size(); ++state) {
    shared.pages_[state].resize(length / kPageTokens);
    shared.tables_[state].resize(length / kPageTokens);
  }
  return shared;
}

}  // namespace inferrel

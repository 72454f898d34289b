#include "memory/prefix_cache.h"

#include <algorithm>

namespace inferrel {

void PrefixCache::keep(std::vector<Token> tokens, SequenceState state) {
  constexpr size_t kMostEntries = 8;
  entries_.push_front({std::move(tokens), std::move(state)});
  if (entries_.size() > kMostEntries) evict();
}

std::optional<SequenceState> PrefixCache::take(std::span<const Token> tokens) {
  const auto usable = [&](const Kept& entry) {
    const int64_t common = std::ranges::mismatch(entry.tokens, tokens).in2 - tokens.begin();
    return common == entry.state.length() ? common : entry.state.shareable(common);
  };
  const auto best = std::ranges::max_element(entries_, {}, usable);
  const int64_t length = best == entries_.end() ? 0 : usable(*best);
  if (length == 0) return std::nullopt;
  if (length < best->state.length()) return best->state.prefix(length);
  SequenceState state = std::move(best->state);
  entries_.erase(best);
  return state;
}

bool PrefixCache::evict() {
  if (entries_.empty()) return false;
  entries_.pop_back();
  return true;
}

}  // namespace inferrel

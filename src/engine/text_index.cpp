#include "engine/text_index.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace inferrel {

TextIndex::TextIndex(int64_t expected) : latest_(std::bit_ceil(static_cast<size_t>(expected))) {
  tokens_.reserve(expected);
  earlier_.reserve(expected);
}

size_t TextIndex::bucket(std::span<const Token> run) const {
  uint64_t hash = 0;
  for (const Token token : run) hash = (hash + static_cast<uint32_t>(token)) * 0x9E3779B97F4A7C15;
  return hash >> 32 & (latest_.size() - 1);
}

void TextIndex::append(Token token) {
  Links& earlier = earlier_.emplace_back();
  for (size_t kind = 0; kind < kRuns.size() && token != kBreak; ++kind) {
    if (tokens_.size() < kRuns[kind]) continue;
    int32_t& latest = latest_[bucket(tokens().last(kRuns[kind]))][kind];
    earlier[kind] = std::exchange(latest, static_cast<int32_t>(tokens_.size()));
  }
  tokens_.push_back(token);
}

TextIndex::Match TextIndex::find(std::span<const Token> text) const {
  constexpr int kMostPlaces = 16;
  text = text.last(std::min<size_t>(text.size(), kLongMatch));
  Match best;
  for (size_t kind = 0; kind < kRuns.size(); ++kind) {
    if (text.size() < kRuns[kind]) continue;
    int32_t place = latest_[bucket(text.last(kRuns[kind]))][kind];
    for (int tried = 0; place != 0 && tried < kMostPlaces; ++tried, place = earlier_[place][kind]) {
      const auto before = tokens_.rend() - place;
      const int64_t length = std::mismatch(text.rbegin(), text.rend(), before, tokens_.rend()).first - text.rbegin();
      if (length > best.length) best = {place, length};
    }
    if (std::cmp_greater_equal(best.length, kRuns[kind])) break;
  }
  return best;
}

}  // namespace inferrel

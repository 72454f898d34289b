#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "base/token.h"

namespace inferrel::tokenizers {

using TokenText = std::pair<std::string_view, Token>;

/// As std::sort would. The first eight bytes, kept as a number, settle most comparisons without a visit to the text.
inline void sort_by_text(std::vector<TokenText>& entries) {
  std::vector<std::pair<uint64_t, TokenText>> keyed;
  keyed.reserve(entries.size());
  for (const TokenText& entry : entries) {
    uint64_t start = 0;
    for (size_t at = 0; at < sizeof(start); ++at)
      start = start << 8 | (at < entry.first.size() ? static_cast<uint8_t>(entry.first[at]) : 0);
    keyed.emplace_back(start, entry);
  }
  std::ranges::sort(keyed);
  std::ranges::transform(keyed, entries.begin(), [](const auto& each) { return each.second; });
}

}  // namespace inferrel::tokenizers

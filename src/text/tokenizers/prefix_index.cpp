#include "text/tokenizers/prefix_index.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "text/tokenizers/text_order.h"

namespace inferrel::tokenizers {

PrefixIndex::PrefixIndex(const Vocabulary& vocabulary, const std::function<bool(Token)>& is_wanted) {
  using Key = TokenText;
  std::vector<Key> keys;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (vocabulary.is_text(token) && (!is_wanted || is_wanted(token)))
      keys.emplace_back(vocabulary.spelling(token), token);
  }
  sort_by_text(keys);

  /// A node, and the keys that pass through it.
  struct Branch {
    int32_t node;
    size_t depth;
    std::span<const Key> keys;
  };
  std::vector<Branch> pending = {{0, 0, keys}};
  std::vector<uint8_t> bytes;
  while (!pending.empty()) {
    auto [node, depth, rest] = pending.back();
    pending.pop_back();
    for (; !rest.empty() && rest[0].first.size() == depth; rest = rest.subspan(1)) nodes_[node].token = rest[0].second;
    bytes.clear();
    while (!rest.empty()) {
      const char byte = rest[0].first[depth];
      const size_t count =
          std::ranges::find_if(rest, [&](const Key& key) { return key.first[depth] != byte; }) - rest.begin();
      bytes.push_back(byte);
      pending.push_back({0, depth + 1, rest.first(count)});
      rest = rest.subspan(count);
    }
    if (bytes.empty()) continue;
    const int32_t children = find_room(bytes);
    nodes_[node].children = children;
    for (size_t index = 0; index < bytes.size(); ++index) {
      nodes_[children + bytes[index]].parent = node;
      pending[pending.size() - bytes.size() + index].node = children + bytes[index];
    }
  }
}

int32_t PrefixIndex::find_room(const std::vector<uint8_t>& bytes) {
  constexpr size_t kMostNodes = 1 << 26;
  constexpr size_t kWindow = 768;  // holes further back are given up, which keeps the time linear
  const auto is_free = [&](size_t place) { return place >= nodes_.size() || nodes_[place].parent < 0; };
  if (nodes_.size() > kWindow) first_free_ = std::max(first_free_, nodes_.size() - kWindow);
  while (!is_free(first_free_)) ++first_free_;
  size_t start = std::max<size_t>(first_free_, bytes[0] + 1) - bytes[0];
  while (!std::ranges::all_of(bytes, [&](uint8_t byte) { return is_free(start + byte); })) ++start;
  if (start > kMostNodes) fail("the tokenizer's tokens are too many and too long; get the model again");
  // Any byte may be tried from there.
  nodes_.resize(std::max(nodes_.size(), start + 256));
  return static_cast<int32_t>(start);
}

}  // namespace inferrel::tokenizers

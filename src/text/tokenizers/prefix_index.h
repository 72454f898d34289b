#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "text/tokenizers/vocabulary.h"

namespace inferrel::tokenizers {

/// Finds the tokens that a text starts with. Unlike Trie it cannot grow, and so can be a double array, in which a step
/// is one addition and the tail of a token lies in one place.
class PrefixIndex {
 public:
  /// Of the tokens that are text, and that `is_wanted` if given.
  explicit PrefixIndex(const Vocabulary& vocabulary, const std::function<bool(Token)>& is_wanted = {});

  /// Calls `visit(size, token)` for each, from the shortest on.
  void for_each_prefix(std::string_view text, const auto& visit) const {
    int32_t node = 0;
    for (size_t size = 0; size < text.size();) {
      const int32_t child = nodes_[node].children + static_cast<uint8_t>(text[size++]);
      if (nodes_[child].parent != node) return;
      if (nodes_[child].token >= 0) visit(size, nodes_[child].token);
      node = child;
    }
  }

 private:
  struct Node {
    int32_t parent = -1;   ///< Negative in a free place.
    int32_t children = 0;  ///< The child for a byte is that far on from here.
    Token token = -1;
  };

  int32_t find_room(const std::vector<uint8_t>& bytes);

  std::vector<Node> nodes_ = std::vector<Node>(257);
  size_t first_free_ = 1;
};

}  // namespace inferrel::tokenizers

#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "text/tokenizers/flat_table.h"

namespace inferrel::tokenizers {

/// Maps strings to non-negative numbers, and finds all that a text starts with.
class Trie {
 public:
  void set(std::string_view key, int32_t value) {
    int32_t node = kRoot;
    for (size_t index = 0; index < key.size(); ++index) {
      const auto byte = static_cast<uint8_t>(key[index]);
      Edge edge = follow(node, byte);
      const bool fresh = edge.node == kRoot;
      const bool last = index + 1 == key.size();
      if (fresh) edge.node = ++last_node_;
      if (last) edge.value = value;
      if (node == kRoot) {
        from_root_[byte] = edge;
      } else if (fresh || last) {
        edges_.set(node, byte, edge);
      }
      node = edge.node;
    }
  }

  bool may_start_with(uint8_t byte) const { return from_root_[byte].node != kRoot; }

  /// Calls `visit(size, value)` for each key that `text` starts with, from the shortest on.
  void for_each_prefix(std::string_view text, const auto& visit) const {
    int32_t node = kRoot;
    for (size_t size = 0; size < text.size();) {
      const Edge edge = follow(node, static_cast<uint8_t>(text[size++]));
      if (edge.node == kRoot) return;
      if (edge.value >= 0) visit(size, edge.value);
      node = edge.node;
    }
  }

 private:
  static constexpr int32_t kRoot = 0;

  struct Edge {
    int32_t node = kRoot;  ///< The root when there is no such edge.
    int32_t value = -1;    ///< Of the key that ends there.
  };

  Edge follow(int32_t node, uint8_t byte) const { return node == kRoot ? from_root_[byte] : edges_.find(node, byte); }

  std::array<Edge, 256> from_root_{};
  PairMap<Edge> edges_;
  int32_t last_node_ = kRoot;
};

}  // namespace inferrel::tokenizers

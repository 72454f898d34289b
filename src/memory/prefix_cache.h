#pragma once

#include <algorithm>
#include <list>

#include "memory/cache_folder.h"
#include "memory/sequence_state.h"

namespace inferrel {

/// The states of earlier and running sequences, so that a prompt which starts alike is not evaluated again.
///
/// It is a tree whose nodes each stand for a page's tokens, or for fewer at the end of a branch. They share the pages
/// of the sequences that made them, and copy nothing. Every node has its page of the full part, from which a sequence
/// can resume at any token. Windowed pages are there only around checkpoints, and a recurrent state only at one.
class PrefixCache {
 public:
  /// It holds pages of at most `limit` bytes. With a folder, what was there is found again.
  PrefixCache(const StateLayout& layout, PagePool& pool, int64_t limit, std::unique_ptr<CacheFolder> folder = {});
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;

  bool is_on() const { return limit_ > 0 || folder_; }
  /// `tokens` start with those that the state has evaluated. Unless this is a checkpoint, it keeps only the whole pages
  /// of the full part.
  void keep(std::span<const Token> tokens, const SequenceState& state, bool checkpoint);

  struct Match {
    int64_t usable;  ///< The longest start that a sequence can resume from.
    int64_t common;  ///< The longest that it has seen.
  };
  Match match(std::span<const Token> tokens);
  /// The state after the longest start of `tokens` that can be had, which may be none of them.
  SequenceState take(std::span<const Token> tokens);

  /// Drops the branch that `tokens` lie on, from the folder too.
  void forget(std::span<const Token> tokens);
  /// Lets go of the pages that were used longest ago. False if it holds none.
  bool evict();
  /// Hands the folder one more file, or does nothing if that would take waiting and `wait` is false. False once
  /// nothing is left to save.
  bool save(bool wait);

 private:
  struct Node;
  struct TokenOrder {
    bool operator()(std::span<const Token> a, std::span<const Token> b) const {
      return std::ranges::lexicographical_compare(a, b);
    }
  };
  using Nodes = std::list<Node>;

  struct Node {
    Node* parent = nullptr;
    std::vector<Token> tokens{};
    std::map<std::span<const Token>, Node*, TokenOrder> children{};
    std::array<Page, Part::kAll.size()> pages{};
    Nodes::iterator place{};
    bool in_memory = true;  ///< Which list that place is in.
    int64_t bytes = 0;      ///< As that list counts it.
    // For the folder:
    Digest name{};
    CacheFolder::Time used{};
    std::optional<uint32_t> stored{};  ///< The parts in its file, if it has one.
    std::optional<std::list<Node*>::iterator> unsaved{};

    uint32_t held() const;
    bool has(Part::Kind part) const { return pages[part] || (stored.value_or(0) >> part & 1) != 0; }
  };

  /// Follows whole pages of `tokens` from the root, into `path_`.
  void descend(std::span<const Token> tokens);
  /// The child with which `tokens` share the most, and how many, among those that `fits`.
  static std::pair<Node*, int64_t> closest_child(const Node& node, std::span<const Token> tokens, const auto& fits);
  bool is_whole(const Node& node) const { return !layout_.has(Part::windowed) || node.has(Part::windowed); }
  bool covers_window(int64_t level, int64_t length) const;
  /// Cuts `path_` to the nodes of the longest usable start.
  int64_t shorten_to_usable(std::span<const Token> tokens);
  uint32_t parts_read(int64_t index, int64_t length) const;
  SequenceState assemble(int64_t length);

  Node& child(Node& parent, std::span<const Token> tokens);
  void fill(Node& node, const SequenceState& state, size_t index, bool checkpoint);
  void drop_shorter_siblings(const Node& node);
  void touch_path();
  void move_to_front(Node& node, bool in_memory);
  int64_t bytes_of(uint32_t parts) const;
  void trim();
  void erase(Node& top);

  void read_folder();
  /// False if memory is short, or if its file is bad: it is then erased.
  bool load(Node& node, uint32_t wanted);
  bool store(Node& node);

  const StateLayout& layout_;
  PagePool& pool_;
  int64_t limit_;
  std::unique_ptr<CacheFolder> folder_;
  Node root_;
  // The latest used first. A node comes before its children, so the last is a leaf.
  Nodes in_memory_;
  Nodes in_folder_only_;
  int64_t memory_bytes_ = 0;
  int64_t folder_bytes_ = 0;
  std::list<Node*> unsaved_;
  std::vector<Node*> path_;
};

}  // namespace inferrel

#include "memory/prefix_cache.h"

namespace inferrel {
namespace {

/// The tokens of one page, or as many of them as there are.
std::span<const Token> page_of(std::span<const Token> tokens, int64_t index) {
  tokens = tokens.subspan(index * kPageTokens);
  return tokens.first(std::min<size_t>(tokens.size(), kPageTokens));
}

}  // namespace

uint32_t PrefixCache::Node::held() const {
  uint32_t parts = 0;
  for (const Part::Kind part : Part::kAll) parts |= pages[part] ? 1U << part : 0;
  return parts;
}

PrefixCache::PrefixCache(const StateLayout& layout, PagePool& pool, int64_t limit, std::unique_ptr<CacheFolder> folder)
    : layout_(layout), pool_(pool), limit_(limit), folder_(std::move(folder)) {
  if (folder_) read_folder();
}

// Finding.

void PrefixCache::descend(std::span<const Token> tokens) {
  path_.assign(1, &root_);
  for (int64_t index = 0; index < std::ssize(tokens) / kPageTokens; ++index) {
    const auto found = path_.back()->children.find(page_of(tokens, index));
    if (found == path_.back()->children.end()) break;
    path_.push_back(found->second);
  }
}

std::pair<PrefixCache::Node*, int64_t> PrefixCache::closest_child(const Node& node, std::span<const Token> tokens,
                                                                  const auto& fits) {
  std::pair<Node*, int64_t> best{nullptr, 0};
  // Children are sorted, so each further one shares no more than the one before.
  const auto search = [&](auto next, const auto& end) {
    for (; next != end; ++next) {
      const int64_t common = std::ranges::mismatch(tokens, next->first).in1 - tokens.begin();
      if (common <= best.second) return;
      if (fits(*next->second)) best = {next->second, common};
    }
  };
  const auto middle = node.children.lower_bound(tokens);
  search(middle, node.children.end());
  search(std::reverse_iterator(middle), node.children.rend());
  return best;
}

/// Whether the first `level` pages of the path have what the window reads after `length` tokens.
bool PrefixCache::covers_window(int64_t level, int64_t length) const {
  if (!layout_.has(Part::windowed)) return true;
  for (; level > layout_.first_windowed_page(length); --level) {
    if (!path_[level]->has(Part::windowed)) return false;
  }
  return true;
}

int64_t PrefixCache::shorten_to_usable(std::span<const Token> tokens) {
  for (;; path_.pop_back()) {
    const int64_t level = std::ssize(path_) - 1;
    const int64_t start = level * kPageTokens;
    const Node& node = *path_.back();
    const std::span<const Token> page = page_of(tokens, level);
    const std::span<const Token> rest = page.first(std::min<size_t>(page.size(), kPageTokens - 1));
    if (layout_.has(Part::recurrent)) {
      for (int64_t count = std::ssize(rest); count >= 0; --count) {
        const auto found = node.children.find(rest.first(count));
        if (found == node.children.end() || !covers_window(level, start + count)) continue;
        path_.push_back(found->second);
        return start + count;
      }
    } else {
      const auto [next, count] = closest_child(node, rest, [&](const Node& each) { return is_whole(each); });
      if (covers_window(level, start + count)) {
        if (next) path_.push_back(next);
        return start + count;
      }
    }
    if (level == 0) return 0;
  }
}

PrefixCache::Match PrefixCache::match(std::span<const Token> tokens) {
  descend(tokens);
  const int64_t level = std::ssize(path_) - 1;
  const int64_t more = closest_child(*path_.back(), page_of(tokens, level), [](const Node&) { return true; }).second;
  return {shorten_to_usable(tokens), level * kPageTokens + more};
}

/// The parts that a state of `length` tokens needs from the node with the path's page `index`.
uint32_t PrefixCache::parts_read(int64_t index, int64_t length) const {
  return index >= layout_.first_windowed_page(length) ? ~0U : ~(1U << Part::windowed);
}

SequenceState PrefixCache::assemble(int64_t length) {
  SequenceState::Pages pages;
  for (int64_t index = 0; index + 1 < std::ssize(path_); ++index) {
    const Node& node = *path_[index + 1];
    if (node.pages[Part::recurrent]) pages[Part::recurrent] = {node.pages[Part::recurrent]};
    for (const Part::Kind part : {Part::full, Part::windowed}) {
      if (!layout_.has(part) || node.tokens.empty()) continue;
      pages[part].push_back((parts_read(index, length) >> part & 1) != 0 ? node.pages[part] : nullptr);
    }
  }
  return {layout_, pool_, length, pages};
}

SequenceState PrefixCache::take(std::span<const Token> tokens) {
  while (true) {
    descend(tokens);
    const int64_t length = shorten_to_usable(tokens);
    touch_path();
    int64_t index = 0;
    while (index + 1 < std::ssize(path_) && load(*path_[index + 1], parts_read(index, length))) ++index;
    if (index + 1 < std::ssize(path_)) {
      tokens = tokens.first(std::min(index * kPageTokens, length - 1));
      continue;
    }
    SequenceState state = assemble(length);
    if (folder_) touch_path();
    trim();
    return state;
  }
}

// Keeping.

PrefixCache::Node& PrefixCache::child(Node& parent, std::span<const Token> tokens) {
  if (const auto found = parent.children.find(tokens); found != parent.children.end()) return *found->second;
  Node& node = in_memory_.emplace_front(Node{.parent = &parent, .tokens = {tokens.begin(), tokens.end()}});
  node.place = in_memory_.begin();
  if (folder_) node.name = CacheFolder::Label{parent.name, node.tokens, 0, {}}.name();
  parent.children.emplace(node.tokens, &node);
  return node;
}

void PrefixCache::fill(Node& node, const SequenceState& state, size_t index, bool checkpoint) {
  const uint32_t before = node.held();
  for (const Part::Kind part : {Part::full, Part::windowed}) {
    if (layout_.has(part) && !node.pages[part] && (checkpoint || part == Part::full)) {
      node.pages[part] = state.pages(part)[index];
    }
  }
  if (node.held() != before && is_whole(node) && !layout_.has(Part::recurrent)) drop_shorter_siblings(node);
}

void PrefixCache::drop_shorter_siblings(const Node& node) {
  const auto& siblings = node.parent->children;
  for (size_t count = 1; count < node.tokens.size() && siblings.size() > 1; ++count) {
    const auto found = siblings.find(std::span(node.tokens).first(count));
    if (found != siblings.end()) erase(*found->second);
  }
}

void PrefixCache::keep(std::span<const Token> tokens, const SequenceState& state, bool checkpoint) {
  if (state.length() == 0 || !is_on()) return;
  tokens = tokens.first(state.length());
  const int64_t whole_pages = state.length() / kPageTokens;
  path_.assign(1, &root_);
  for (int64_t index = 0; index < whole_pages; ++index) {
    path_.push_back(&child(*path_.back(), page_of(tokens, index)));
    fill(*path_.back(), state, index, checkpoint);
  }
  const std::span<const Token> rest = page_of(tokens, whole_pages);
  if (checkpoint && layout_.has(Part::recurrent)) {
    Node& end = *path_.emplace_back(&child(*path_.back(), rest));
    if (!rest.empty()) fill(end, state, whole_pages, true);
    if (!end.pages[Part::recurrent]) end.pages[Part::recurrent] = state.pages(Part::recurrent)[0];
  } else if (checkpoint && !rest.empty()) {
    const auto [longer, count] = closest_child(*path_.back(), rest, [&](const Node& each) { return is_whole(each); });
    if (count == std::ssize(rest)) {
      path_.push_back(longer);
    } else {
      path_.push_back(&child(*path_.back(), rest));
      fill(*path_.back(), state, whole_pages, true);
    }
  }
  touch_path();
  trim();
}

// Letting go.

int64_t PrefixCache::bytes_of(uint32_t parts) const {
  int64_t bytes = sizeof(Node) + kPageTokens * sizeof(Token);
  for (const Part::Kind part : Part::kAll) bytes += (parts >> part & 1) * layout_.page_bytes(part);
  return bytes;
}

void PrefixCache::move_to_front(Node& node, bool in_memory) {
  Nodes& list = in_memory ? in_memory_ : in_folder_only_;
  list.splice(list.begin(), node.in_memory ? in_memory_ : in_folder_only_, node.place);
  (node.in_memory ? memory_bytes_ : folder_bytes_) -= node.bytes;
  node.in_memory = in_memory;
  node.bytes = bytes_of(in_memory ? node.held() : node.stored.value_or(0));
  (in_memory ? memory_bytes_ : folder_bytes_) += node.bytes;
}

void PrefixCache::touch_path() {
  for (size_t level = path_.size() - 1; level > 0; --level) {
    Node& node = *path_[level];
    move_to_front(node, node.in_memory || node.held() != 0);
  }
  if (!folder_) return;
  const CacheFolder::Time now = CacheFolder::Time::clock::now();
  for (size_t level = 1; level < path_.size(); ++level) {
    Node& node = *path_[level];
    // A file is of no use without those before it, so it must look older.
    node.used = now - std::chrono::microseconds(level);
    if (!node.unsaved) node.unsaved = unsaved_.insert(unsaved_.end(), &node);
  }
}

void PrefixCache::trim() {
  while (memory_bytes_ > limit_ && evict()) continue;
  while (folder_ && folder_bytes_ > folder_->limit()) erase(in_folder_only_.back());
}

bool PrefixCache::evict() {
  if (in_memory_.empty()) return false;
  Node& node = in_memory_.back();
  if (!folder_) {
    erase(node);
    return true;
  }
  if (node.unsaved) store(node);
  node.pages = {};
  move_to_front(node, false);
  return true;
}

void PrefixCache::erase(Node& top) {
  top.parent->children.erase(top.tokens);
  for (std::vector<Node*> doomed{&top}; !doomed.empty();) {
    Node& node = *doomed.back();
    doomed.pop_back();
    for (const auto& [tokens, next] : node.children) doomed.push_back(next);
    if (node.unsaved) unsaved_.erase(*node.unsaved);
    if (node.stored) folder_->remove(node.name);
    (node.in_memory ? memory_bytes_ : folder_bytes_) -= node.bytes;
    (node.in_memory ? in_memory_ : in_folder_only_).erase(node.place);
  }
}

void PrefixCache::forget(std::span<const Token> tokens) {
  const std::span<const Token> first = page_of(tokens, 0);
  for (size_t count = 1; count <= first.size(); ++count) {
    if (const auto found = root_.children.find(first.first(count)); found != root_.children.end())
      erase(*found->second);
  }
  // Or it took a few tokens from another branch. Not from all that start alike, which could be the whole cache.
  if (Node* source = closest_child(root_, first, [&](const Node& each) { return is_whole(each); }).first)
    erase(*source);
}

}  // namespace inferrel

// The prefix cache's nodes on their way to and from its folder.

#include "memory/prefix_cache.h"

namespace inferrel {

void PrefixCache::read_folder() {
  root_.name = folder_->identity();
  std::multimap<Digest, CacheFolder::Label> by_parent;
  for (CacheFolder::Label& label : folder_->list()) by_parent.emplace(Digest(label.parent), std::move(label));
  // The checksum is only met when a file is read, and the search trusts its parts before that.
  const auto is_complete = [&](const Node& node) {
    const bool is_end = node.tokens.size() < kPageTokens;
    const auto lacks = [&](Part::Kind part) { return layout_.has(part) && !node.has(part); };
    if (node.has(Part::recurrent) != (is_end && layout_.has(Part::recurrent))) return false;
    return node.tokens.empty() || (!lacks(Part::full) && !(is_end && lacks(Part::windowed)));
  };
  for (std::vector<Node*> parents{&root_}; !parents.empty();) {
    Node& parent = *parents.back();
    parents.pop_back();
    for (auto [entry, end] = by_parent.equal_range(parent.name); entry != end; ++entry) {
      Node& node = child(parent, entry->second.tokens);
      node.stored = entry->second.parts;
      node.used = entry->second.used;
      move_to_front(node, false);
      is_complete(node) ? parents.push_back(&node) : erase(node);
    }
  }
  in_folder_only_.sort([](const Node& a, const Node& b) { return a.used > b.used; });
}

bool PrefixCache::load(Node& node, uint32_t wanted) {
  const uint32_t parts = node.stored.value_or(0);
  const uint32_t missing = parts & wanted & ~node.held();
  if (missing == 0) return true;
  const std::optional<std::string> bytes = folder_->read(node.name, parts);
  if (!bytes || std::ssize(*bytes) != bytes_of(parts) - bytes_of(0)) {
    erase(node);
    return false;
  }
  const auto* next = reinterpret_cast<const std::byte*>(bytes->data());
  // The nodes of the path were touched last, so others give way first.
  const auto evict_other = [&] {
    return !in_memory_.empty() && std::ranges::find(path_, &in_memory_.back()) == path_.end() && evict();
  };
  for (const Part::Kind part : Part::kAll) {
    if ((parts >> part & 1) == 0) continue;
    const int64_t size = layout_.page_bytes(part);
    if ((missing >> part & 1) != 0) {
      Page page = pool_.take(size);
      while (!page && evict_other()) page = pool_.take(size);
      if (!page) return false;
      pool_.device().copy(page.get(), next, size);
      node.pages[part] = std::move(page);
      move_to_front(node, true);
    }
    next += size;
  }
  return true;
}

/// False if its file was up to date but for its time.
bool PrefixCache::store(Node& node) {
  if (node.unsaved) unsaved_.erase(*node.unsaved);
  node.unsaved.reset();
  const uint32_t parts = node.held();
  if (node.stored && (parts & ~*node.stored) == 0) {
    // A file that is gone and cannot be written again is missed when it is read.
    if (folder_->mark_used(node.name, node.used) || parts != *node.stored) return false;
  }
  std::string bytes(bytes_of(parts) - bytes_of(0), '\0');
  auto* next = reinterpret_cast<std::byte*>(bytes.data());
  for (const Part::Kind part : Part::kAll) {
    if (!node.pages[part]) continue;
    pool_.device().copy(next, node.pages[part].get(), layout_.page_bytes(part));
    next += layout_.page_bytes(part);
  }
  folder_->write({node.parent->name, node.tokens, parts, node.used}, std::move(bytes));
  node.stored = parts;
  return true;
}

bool PrefixCache::save(bool wait) {
  constexpr int kMostAtOnce = 16;
  for (int count = 0; count < kMostAtOnce && !unsaved_.empty() && (wait || !folder_->busy()); ++count) {
    if (store(*unsaved_.front())) break;
  }
  return !unsaved_.empty();
}

}  // namespace inferrel

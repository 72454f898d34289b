#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace inferrel::tokenizers {

/// A hash table in one array. Filling std::unordered_map with a vocabulary takes several times as long.
///
/// An Entry has `uint64_t hash() const` and `bool empty() const`, and is empty by default.
template <class Entry>
class FlatTable {
 public:
  /// The entry with that hash which `matches`, or else an empty one.
  const Entry& find(uint64_t hash, const auto& matches) const { return slots_[locate(hash, matches)]; }

  /// Replaces the entry which `matches`, if there is one.
  void insert(const Entry& entry, const auto& matches) {
    reserve(size_ + 1);
    Entry& slot = slots_[locate(entry.hash(), matches)];
    if (slot.empty()) ++size_;
    slot = entry;
  }

  void reserve(size_t count) {
    const size_t wanted = count + count / 2;
    if (wanted < slots_.size()) return;
    for (const Entry& entry : std::exchange(slots_, std::vector<Entry>(std::bit_ceil(wanted + 1)))) {
      if (!entry.empty()) slots_[locate(entry.hash(), [](const Entry&) { return false; })] = entry;
    }
  }

 private:
  size_t locate(uint64_t hash, const auto& matches) const {
    const size_t mask = slots_.size() - 1;
    // Multiplying by 2^64 over the golden ratio spreads even consecutive keys over the high bits.
    size_t index = (hash * 0x9E3779B97F4A7C15) >> std::countl_zero(uint64_t{mask});
    while (!slots_[index].empty() && !matches(slots_[index])) index = (index + 1) & mask;
    return index;
  }

  std::vector<Entry> slots_ = std::vector<Entry>(2);
  size_t size_ = 0;
};

/// A map from pairs of non-negative numbers.
template <class Value>
class PairMap {
 public:
  /// A default Value when the pair is absent.
  Value find(int32_t first, int32_t second) const {
    const Entry wanted{first, second, {}};
    return table_.find(wanted.hash(), wanted).value;
  }
  void set(int32_t first, int32_t second, Value value) {
    const Entry entry{first, second, value};
    table_.insert(entry, entry);
  }
  void reserve(size_t count) { table_.reserve(count); }

 private:
  struct Entry {
    int32_t first = -1;
    int32_t second = -1;
    Value value{};

    uint64_t hash() const { return static_cast<uint64_t>(first) << 32 | static_cast<uint32_t>(second); }
    bool empty() const { return first < 0; }
    /// Whether the other has the same key.
    bool operator()(const Entry& other) const { return first == other.first && second == other.second; }
  };

  FlatTable<Entry> table_;
};

}  // namespace inferrel::tokenizers

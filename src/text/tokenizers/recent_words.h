#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/tokenizers/models.h"

namespace inferrel::tokenizers {

/// Remembers where in one text's tokens its words were seen last. Most words repeat, and copying beats any model.
class RecentWords {
 public:
  explicit RecentWords(size_t text_size) : slots_(std::bit_ceil(std::min(text_size / 8, kMostSlots))) {}

  /// As model(word, tokens), where `tokens` only ever grows.
  void encode(std::string_view word, const WordModel& model, std::vector<Token>& tokens) {
    if (word.size() > kLongestWord) return model(word, tokens);
    Slot& slot = slots_[std::hash<std::string_view>()(word) & (slots_.size() - 1)];
    if (std::string_view(slot.word.data(), slot.size) == word) {
      for (size_t index = 0; index < slot.count; ++index) tokens.push_back(tokens[slot.first + index]);
      return;
    }
    slot.first = tokens.size();
    model(word, tokens);
    slot.count = static_cast<uint8_t>(tokens.size() - slot.first);
    slot.size = static_cast<uint8_t>(word.copy(slot.word.data(), word.size()));
  }

 private:
  static constexpr size_t kMostSlots = 1 << 13;
  static constexpr size_t kLongestWord = 22;

  struct Slot {
    size_t first;
    uint8_t count;  ///< At most one for each byte.
    uint8_t size;
    std::array<char, kLongestWord> word;
  };

  std::vector<Slot> slots_;
};

}  // namespace inferrel::tokenizers

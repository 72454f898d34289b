#include <utf8proc.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "base/error.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/normalizers.h"

namespace inferrel::tokenizers {
namespace {

[[noreturn]] void fail_damaged() { fail("the tokenizer's precompiled character map is damaged; get the model again"); }

/// The end of the grapheme cluster that starts at `offset`.
size_t cluster_end(std::string_view text, size_t offset) {
  int32_t state = 0;
  for (Character current = character_at(text, offset); (offset += current.size) < text.size();) {
    const Character next = character_at(text, offset);
    // Most text is ASCII, where only CR LF stays together.
    if (current.size == 1 && next.size == 1 && current.code != '\r') break;
    if (utf8proc_grapheme_break_stateful(static_cast<int32_t>(current.code), static_cast<int32_t>(next.code), &state)) {
      break;
    }
    current = next;
  }
  return offset;
}

/// The stored form is the size of a trie, the trie as a double array, and then the zero-ended replacements.
class CharacterMap {
 public:
  explicit CharacterMap(std::string_view stored) {
    uint32_t trie_bytes = 0;
    if (stored.size() < sizeof trie_bytes) fail_damaged();
    std::memcpy(&trie_bytes, stored.data(), sizeof trie_bytes);
    stored.remove_prefix(sizeof trie_bytes);
    if (trie_bytes == 0 || trie_bytes % sizeof(Unit) != 0 || trie_bytes > stored.size()) fail_damaged();
    units_.resize(trie_bytes / sizeof(Unit));
    std::memcpy(units_.data(), stored.data(), trie_bytes);
    replacements_ = stored.substr(trie_bytes);
    for (char byte = ' '; byte <= '~'; ++byte) unchanged_[static_cast<uint8_t>(byte)] = !find({&byte, 1});
  }

  /// Follows the `tokenizers` package, which tries a short cluster whole and anything else by characters.
  std::string operator()(std::string_view text) const {
    constexpr size_t kShortCluster = 5;
    std::string result;
    for (size_t offset = 0; offset < text.size();) {
      // A run of ASCII that the map leaves alone, but for its last character, which may start a cluster.
      const size_t run = offset;
      while (offset + 1 < text.size() && is_unchanged(text[offset]) && is_unchanged(text[offset + 1])) ++offset;
      result += text.substr(run, offset - run);

      const size_t end = cluster_end(text, offset);
      if (const auto whole = end - offset <= kShortCluster ? find(text.substr(offset, end - offset)) : std::nullopt) {
        result += *whole;
        offset = end;
      }
      while (offset < end) {
        const std::string_view character = text.substr(offset, character_at(text, offset).size);
        result += find(character).value_or(character);
        offset += character.size();
      }
    }
    return valid_utf8(result);
  }

 private:
  struct Unit {
    uint32_t bits;

    uint32_t label() const { return bits & 0x800000FF; }
    uint32_t children() const { return (bits >> 10) << (bits & 0x200 ? 8 : 0); }
    bool ends_key() const { return (bits & 0x100) != 0; }
    uint32_t value() const { return bits & 0x7FFFFFFF; }
  };

  bool is_unchanged(uint8_t byte) const { return unchanged_[byte]; }

  Unit unit(uint32_t index) const {
    if (index >= units_.size()) fail_damaged();
    return units_[index];
  }

  /// The replacement of the shortest key that `text` starts with.
  std::optional<std::string_view> find(std::string_view text) const {
    uint32_t index = unit(0).children();
    for (const uint8_t byte : text) {
      index ^= byte;
      const Unit node = unit(index);
      if (byte == 0 || node.label() != byte) break;
      index ^= node.children();
      if (!node.ends_key()) continue;
      const uint32_t offset = unit(index).value();
      if (offset >= replacements_.size()) fail_damaged();
      const std::string_view start = std::string_view(replacements_).substr(offset, kLongestReplacement + 1);
      const std::string_view replacement = start.substr(0, start.find('\0'));
      if (replacement.size() > kLongestReplacement) fail_damaged();
      return replacement;
    }
    return std::nullopt;
  }

  std::vector<Unit> units_;
  std::string replacements_;
  std::array<bool, 256> unchanged_{};
};

}  // namespace

Normalizer character_map(std::string_view precompiled) { return CharacterMap(precompiled); }

}  // namespace inferrel::tokenizers

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <memory_resource>
#include <utility>

#include "base/error.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/flat_table.h"
#include "text/tokenizers/models.h"

namespace inferrel::tokenizers {
namespace {

constexpr Token kNoToken = -1;

struct Merge {
  uint32_t rank = 0;  ///< The lowest goes first.
  Token result = kNoToken;
};

/// A stretch of a word, linked to its neighbours.
struct Symbol {
  Token token;
  uint32_t begin;
  uint32_t end;
  int32_t previous;
  int32_t next;
  Merge with_next{};
};

/// `Rules` gives the Merge of two neighbouring symbols of a word.
template <class Rules>
class Bpe {
 public:
  Bpe(const Vocabulary& vocabulary, Rules rules, Fallback::Options fallback, bool whole_words)
      : vocabulary_(vocabulary), rules_(std::move(rules)), fallback_(vocabulary, fallback), whole_words_(whole_words) {
    for (char32_t code = 0; code < letters_.size(); ++code) {
      std::string letter;
      append_character(letter, code);
      letters_[code] = vocabulary.find(letter).value_or(kNoToken);
    }
  }

  void operator()(std::string_view word, std::vector<Token>& tokens) const {
    if (word.size() > std::numeric_limits<int32_t>::max()) fail("the text has a word of over 2 GB; shorten it");
    if (const auto whole = whole_words_ ? vocabulary_.find_text(word) : std::nullopt) return tokens.push_back(*whole);

    // Nearly every word fits here, and so needs no allocation.
    std::array<std::byte, 4096> buffer;
    std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
    std::pmr::vector<Symbol> symbols = characters(word, memory);
    merge(word, symbols);

    const size_t word_start = tokens.size();
    for (int32_t index = 0; index < std::ssize(symbols); index = symbols[index].next) {
      const Symbol& symbol = symbols[index];
      if (symbol.token != kNoToken) {
        tokens.push_back(symbol.token);
      } else {
        fallback_.encode(word.substr(symbol.begin, symbol.end - symbol.begin), word_start, tokens);
      }
    }
  }

 private:
  std::pmr::vector<Symbol> characters(std::string_view word, std::pmr::memory_resource& memory) const {
    std::pmr::vector<Symbol> symbols(&memory);
    symbols.reserve(word.size());
    for (uint32_t begin = 0, end = 0; begin < word.size(); begin = end) {
      const auto [code, size] = character_at(word, begin);
      end = begin + size;
      const Token token =
          code < letters_.size() ? letters_[code] : vocabulary_.find_text(word.substr(begin, size)).value_or(kNoToken);
      if (token == kNoToken && fallback_.drops_text()) continue;
      const auto index = static_cast<int32_t>(symbols.size());
      symbols.push_back({token, begin, end, index - 1, index + 1});
    }
    return symbols;
  }

  void merge(std::string_view word, std::pmr::vector<Symbol>& symbols) const {
    const auto count = static_cast<int32_t>(symbols.size());
    // A heap of rank and position, so that the leftmost of equals goes first. Stale entries are skipped, not removed.
    std::pmr::vector<uint64_t> queue(symbols.get_allocator());
    queue.reserve(2 * symbols.size());
    const auto consider = [&](int32_t index) {
      Symbol& symbol = symbols[index];
      symbol.with_next = symbol.next < count ? rules_(word, symbol, symbols[symbol.next]) : Merge{};
      if (symbol.with_next.result == kNoToken) return;
      queue.push_back(uint64_t{symbol.with_next.rank} << 32 | index);
      std::ranges::push_heap(queue, std::greater{});
    };

    for (int32_t index = 0; index < count; ++index) consider(index);
    while (!queue.empty()) {
      const auto index = static_cast<int32_t>(queue.front());
      const auto rank = static_cast<uint32_t>(queue.front() >> 32);
      std::ranges::pop_heap(queue, std::greater{});
      queue.pop_back();
      Symbol& left = symbols[index];
      if (left.with_next.result == kNoToken || left.with_next.rank != rank) continue;

      Symbol& right = symbols[left.next];
      left.token = left.with_next.result;
      left.end = right.end;
      left.next = right.next;
      right.with_next = {};
      if (left.next < count) symbols[left.next].previous = index;
      if (left.previous >= 0) consider(left.previous);
      consider(index);
    }
  }

  const Vocabulary& vocabulary_;
  Rules rules_;
  Fallback fallback_;
  bool whole_words_;
  std::array<Token, 0x180> letters_{};  ///< The tokens of the first code points, among them the byte-level alphabet.
};

/// Orders scores as ranks, from the highest down.
uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<uint32_t>(score);
  return score <= 0 ? bits | 0x80000000 : ~bits & 0x7FFFFFFF;
}

}  // namespace

MergeRule MergeRule::parse(std::string_view line) {
  const size_t space = line.find(' ', 1);
  if (space == std::string_view::npos) fail("the tokenizer's merge {:?} is not a pair; get the model again", line);
  return {line.substr(0, space), line.substr(space + 1)};
}

WordModel ranked_bpe(const Vocabulary& vocabulary, std::span<const MergeRule> rules, Fallback::Options fallback,
                     bool whole_words) {
  PairMap<Merge> merges;
  merges.reserve(rules.size());
  std::string joined;
  for (uint32_t rank = 0; rank < rules.size(); ++rank) {
    const MergeRule& rule = rules[rank];
    const auto left = vocabulary.find(rule.left);
    const auto right = vocabulary.find(rule.right);
    const auto result = vocabulary.find_text(joined.assign(rule.left).append(rule.right));
    if (left && right && result) merges.set(*left, *right, {rank, *result});
  }
  auto by_rank = [merges = std::move(merges)](std::string_view, const Symbol& left, const Symbol& right) {
    return merges.find(left.token, right.token);
  };
  return Bpe(vocabulary, std::move(by_rank), fallback, whole_words);
}

WordModel scored_bpe(const Vocabulary& vocabulary, Fallback::Options fallback) {
  const auto by_score = [&vocabulary](std::string_view word, const Symbol& left, const Symbol& right) {
    const auto result = vocabulary.find_text(word.substr(left.begin, right.end - left.begin));
    return result ? Merge{rank_of(static_cast<float>(vocabulary.score(*result))), *result} : Merge{};
  };
  return Bpe(vocabulary, by_score, fallback, false);
}

}  // namespace inferrel::tokenizers

// The two models that choose among the tokens which start at each place, in a text that nothing has split.

#include <cmath>

#include "base/error.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/models.h"
#include "text/tokenizers/prefix_index.h"

namespace inferrel::tokenizers {
namespace {

// PLaMo's constants. Its costs are whole numbers, so that the order of a sum cannot break a tie.
constexpr double kCostOfScore = -1e4;
constexpr int64_t kCostOfBytes = 10'000'000;

struct Step {
  int64_t cost = 0;  ///< From here to the end.
  uint32_t size = 0;
  Token token = -1;  ///< Negative for a character in bytes.
};

}  // namespace

WordModel longest_match(const Vocabulary& vocabulary) {
  return [trie = PrefixIndex(vocabulary)](std::string_view word, std::vector<Token>& tokens) {
    while (!word.empty()) {
      size_t longest = 0;
      Token best = 0;
      trie.for_each_prefix(word, [&](size_t size, Token token) {
        longest = size;
        best = token;
      });
      if (longest == 0) fail("the tokenizer has no token for the byte {:?}; get the model again", word[0]);
      tokens.push_back(best);
      word.remove_prefix(longest);
    }
  };
}

WordModel cheapest_path(const Vocabulary& vocabulary) {
  std::vector<int32_t> costs(vocabulary.size());
  PrefixIndex index(vocabulary, [&](Token token) {
    const double cost = std::round(vocabulary.score(token) * kCostOfScore);
    if (!(std::abs(cost) < 2 * kCostOfBytes) || spelled_byte(vocabulary.spelling(token))) return false;
    costs[token] = static_cast<int32_t>(cost);
    return true;
  });
  return [trie = std::move(index), costs = std::move(costs), fallback = Fallback(vocabulary, {.bytes = true})](
             std::string_view word, std::vector<Token>& tokens) {
    const auto starts_character = [&](size_t offset) { return offset == word.size() || (word[offset] & 0xC0) != 0x80; };
    std::vector<Step> best(word.size() + 1);
    for (size_t begin = word.size(), next = begin; begin-- > 0;) {
      if (!starts_character(begin)) continue;
      Step step{best[next].cost + kCostOfBytes, static_cast<uint32_t>(next - begin)};
      // Of equal costs the later offer wins, and so the longer token.
      trie.for_each_prefix(word.substr(begin), [&](size_t size, Token token) {
        const int64_t cost = best[begin + size].cost + costs[token];
        if (cost <= step.cost && starts_character(begin + size)) step = {cost, static_cast<uint32_t>(size), token};
      });
      best[begin] = step;
      next = begin;
    }
    for (size_t begin = 0; begin < word.size(); begin += best[begin].size) {
      if (best[begin].token >= 0) {
        tokens.push_back(best[begin].token);
      } else {
        fallback.encode(word.substr(begin, best[begin].size), tokens.size(), tokens);
      }
    }
  };
}

}  // namespace inferrel::tokenizers

#include <algorithm>
#include <limits>
#include <ranges>

#include "text/tokenizers/characters.h"
#include "text/tokenizers/models.h"

namespace inferrel::tokenizers {
namespace {

class Unigram {
 public:
  Unigram(const Vocabulary& vocabulary, Fallback::Options fallback)
      : vocabulary_(vocabulary), fallback_(vocabulary, fallback) {
    constexpr double kUnknownPenalty = 10;  // SentencePiece's
    double lowest = std::numeric_limits<double>::max();
    for (Token token = 0; token < vocabulary.size(); ++token) {
      const std::string_view spelling = vocabulary.spelling(token);
      if (!vocabulary.is_text(token) || spelling.empty()) continue;
      lowest = std::min(lowest, vocabulary.score(token));
      uint16_t& longest = longest_[character_at(spelling, 0).code % longest_.size()];
      longest = std::max(longest, static_cast<uint16_t>(spelling.size()));
    }
    unknown_score_ = lowest - kUnknownPenalty;
  }

  void operator()(std::string_view word, std::vector<Token>& tokens) const {
    const std::vector<Step> best = best_steps(word);
    std::vector<size_t> ends;
    for (size_t end = word.size(); end > 0; end -= best[end].size) ends.push_back(end);

    const size_t word_start = tokens.size();
    for (const size_t end : ends | std::views::reverse) {
      const Step& step = best[end];
      if (step.token) {
        tokens.push_back(*step.token);
      } else {
        fallback_.encode(word.substr(end - step.size, step.size), word_start, tokens);
      }
    }
  }

 private:
  /// The last token of the best way to spell the word up to some offset.
  struct Step {
    double total = 0;
    size_t size = 0;  ///< 0 until the offset is reached.
    std::optional<Token> token{};
  };

  std::vector<Step> best_steps(std::string_view word) const {
    std::vector<Step> best(word.size() + 1);
    for (size_t begin = 0; begin < word.size();) {
      const auto offer = [&](size_t size, std::optional<Token> token) {
        const double total = best[begin].total + (token ? vocabulary_.score(*token) : unknown_score_);
        Step& step = best[begin + size];
        if (step.size == 0 || total > step.total) step = {total, size, token};
      };
      const Character first = character_at(word, begin);
      offer(first.size, vocabulary_.find_text(word.substr(begin, first.size)));
      const std::string_view reach = word.substr(begin, longest_[first.code % longest_.size()]);
      for (size_t size = first.size; size < reach.size();) {
        size += character_at(word, begin + size).size;
        if (const auto token = vocabulary_.find_text(word.substr(begin, size))) offer(size, token);
      }
      begin += first.size;
    }
    return best;
  }

  const Vocabulary& vocabulary_;
  Fallback fallback_;
  double unknown_score_;
  /// The size of the longest token by its first character. Bounded look-ups spare us building a trie at each start.
  std::vector<uint16_t> longest_ = std::vector<uint16_t>(1 << 16);
};

}  // namespace

WordModel unigram(const Vocabulary& vocabulary, Fallback::Options fallback) { return Unigram(vocabulary, fallback); }

}  // namespace inferrel::tokenizers

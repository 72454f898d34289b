#include <algorithm>
#include <limits>
#include <ranges>

#include "text/tokenizers/characters.h"
#include "text/tokenizers/models.h"
#include "text/tokenizers/prefix_index.h"

namespace inferrel::tokenizers {
namespace {

class Unigram {
 public:
  Unigram(const Vocabulary& vocabulary, Fallback::Options fallback)
      : vocabulary_(vocabulary), fallback_(vocabulary, fallback), tokens_(vocabulary) {
    constexpr double kUnknownPenalty = 10;  // SentencePiece's
    double lowest = std::numeric_limits<double>::max();
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (vocabulary.is_text(token)) lowest = std::min(lowest, vocabulary.score(token));
    }
    unknown_score_ = lowest - kUnknownPenalty;
  }

  void operator()(std::string_view word, std::vector<Token>& tokens) const {
    const std::vector<Step> best = best_steps(word);
    std::vector<size_t> ends;
    ends.reserve(word.size());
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
      const size_t character = character_at(word, begin).size;
      bool known = false;
      tokens_.for_each_prefix(word.substr(begin), [&](size_t size, Token token) {
        offer(size, token);
        known = known || size == character;
      });
      if (!known) offer(character, std::nullopt);
      begin += character;
    }
    return best;
  }

  const Vocabulary& vocabulary_;
  Fallback fallback_;
  double unknown_score_;
  PrefixIndex tokens_;
};

}  // namespace

WordModel unigram(const Vocabulary& vocabulary, Fallback::Options fallback) { return Unigram(vocabulary, fallback); }

}  // namespace inferrel::tokenizers

#include "text/tokenizers/pipeline.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/recent_words.h"

namespace inferrel::tokenizers {
namespace {

using Range = MarkedText::Range;

/// The state of one call to Pipeline::encode.
class Encoding {
 public:
  Encoding(const Pipeline& pipeline, size_t text_size, bool parse_special, std::vector<Token>& tokens)
      : pipeline_(pipeline),
        parse_special_(parse_special),
        tokens_(tokens),
        recent_(text_size),
        sinks_(pipeline.pre_tokenizers.size() + 1) {
    sinks_.back() = [this](Word word) { recent_.encode(word.text, pipeline_.model, tokens_); };
    for (size_t stage = 0; stage + 1 < sinks_.size(); ++stage) {
      sinks_[stage] = [this, stage](Word word) { pipeline_.pre_tokenizers[stage](word, sinks_[stage + 1]); };
    }
  }

  void add_text(std::string_view text, std::span<const Range> literal) {
    add_between(pipeline_.raw_tokens, text, literal, [&](Range raw) {
      const std::string_view stretch = text.substr(raw.begin, raw.end - raw.begin);
      const std::string normalized = pipeline_.normalize(stretch);
      std::vector<Range> ranges;
      if (!pipeline_.normalized_tokens.empty()) ranges = ranges_within(raw, literal);
      if (normalized != stretch) normalize_ranges(stretch, normalized, ranges);
      add_between(pipeline_.normalized_tokens, normalized, ranges, [&](Range word) {
        sinks_[0](
            {std::string_view(normalized).substr(word.begin, word.end - word.begin), raw.begin + word.begin == 0});
      });
    });
  }

 private:
  /// Adds the added tokens in a text, and leaves each stretch between them to `add_stretch`.
  void add_between(const AddedTokens& added, std::string_view text, std::span<const Range> literal,
                   const auto& add_stretch) {
    size_t done = 0;
    for (const AddedTokens::Match& match : added.find(text, literal, parse_special_)) {
      if (done < match.begin) add_stretch(Range{done, match.begin});
      tokens_.push_back(match.token);
      done = match.end;
    }
    if (done < text.size()) add_stretch(Range{done, text.size()});
  }

  /// The parts of `ranges` that lie in `outer`, counted from its start.
  static std::vector<Range> ranges_within(Range outer, std::span<const Range> ranges) {
    std::vector<Range> result;
    auto range = std::ranges::upper_bound(ranges, outer.begin, {}, &Range::end);
    for (; range != ranges.end() && range->begin < outer.end; ++range) {
      result.push_back(
          {std::max(range->begin, outer.begin) - outer.begin, std::min(range->end, outer.end) - outer.begin});
    }
    return result;
  }

  /// Moves ranges of `raw` to where they lie in `normalized`. Normalizers keep no offsets, so each is measured by
  /// normalizing all before it. That is slow, and is done only when a token is there that a range could forbid.
  void normalize_ranges(std::string_view raw, std::string_view normalized, std::vector<Range>& ranges) const {
    if (ranges.empty()) return;
    const auto is_guarded = [&](const AddedTokens::Match& match) {
      return !pipeline_.vocabulary->is_text(match.token);
    };
    if (std::ranges::none_of(pipeline_.normalized_tokens.find(normalized, {}, parse_special_), is_guarded)) {
      return ranges.clear();
    }
    constexpr size_t kMostWork = 1 << 27;
    if (ranges.size() > 2 && ranges.size() * raw.size() > kMostWork)
      fail("the conversation spells a special token, and is too long to keep that apart; remove it, or send less");
    const auto moved = [&](size_t offset) { return pipeline_.normalize(raw.substr(0, offset)).size(); };
    for (Range& range : ranges) range = {moved(range.begin), moved(range.end)};
  }

  const Pipeline& pipeline_;
  bool parse_special_;
  std::vector<Token>& tokens_;
  RecentWords recent_;
  std::vector<WordSink> sinks_;  ///< The way into each pre-tokenizer, and last into the model.
};

}  // namespace

std::string Pipeline::normalize(std::string_view text) const {
  std::string result = valid_utf8(text);
  for (const Normalizer& normalizer : normalizers) {
    result = normalizer(result);
    check_growth(text.size(), result.size());
  }
  return result;
}

std::vector<Token> Pipeline::encode(std::string_view text, std::span<const Range> literal, bool parse_special) const {
  std::vector<Token> tokens;
  Encoding(*this, text.size(), parse_special, tokens).add_text(text, literal);
  return tokens;
}

}  // namespace inferrel::tokenizers

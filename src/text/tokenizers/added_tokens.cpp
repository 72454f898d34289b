#include "text/tokenizers/added_tokens.h"

#include <utf8proc.h>

#include <algorithm>

#include "text/tokenizers/characters.h"

namespace inferrel::tokenizers {
namespace {

bool is_word_character(Character character) {
  const auto category = utf8proc_category(static_cast<int32_t>(character.code));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC;
}

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word_character(character_before(text, begin))) ||
         (end < text.size() && is_word_character(character_at(text, end)));
}

}  // namespace

void AddedTokens::add(std::string_view text, AddedToken token) {
  indices_.set(text, static_cast<int32_t>(tokens_.size()));
  tokens_.push_back(token);
}

std::vector<AddedTokens::Match> AddedTokens::find(std::string_view text, std::span<const MarkedText::Range> literal,
                                                  bool parse_special) const {
  std::vector<Match> matches;
  if (empty()) return matches;
  for (size_t begin = 0; begin < text.size(); ++begin) {
    if (!indices_.may_start_with(text[begin])) continue;
    while (!literal.empty() && literal[0].end <= std::max(begin, literal[0].begin)) literal = literal.subspan(1);
    const size_t literal_begin = literal.empty() ? text.size() : literal[0].begin;

    const AddedToken* longest = nullptr;
    size_t end = begin;
    indices_.for_each_prefix(text.substr(begin), [&](size_t size, int32_t index) {
      const AddedToken& token = tokens_[index];
      if (token.kind == TokenKind::special && !parse_special) return;
      if (token.kind != TokenKind::word && begin + size > literal_begin) return;
      longest = &token;
      end = begin + size;
    });
    if (!longest) continue;

    if (!longest->whole_word || !touches_word(text, begin, end)) {
      const size_t taken = matches.empty() ? 0 : matches.back().end;
      if (longest->strips_left) begin = taken + skip_spaces_back(text.substr(taken), begin - taken);
      if (longest->strips_right) end = skip_spaces(text, end);
      matches.push_back({begin, end, longest->token});
    }
    begin = end - 1;
  }
  return matches;
}

}  // namespace inferrel::tokenizers

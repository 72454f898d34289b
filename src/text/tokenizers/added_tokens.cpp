#include "text/tokenizers/added_tokens.h"

#include <utf8proc.h>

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
  if (text.empty()) return;
  starts_token_[static_cast<uint8_t>(text[0])] = true;
  int32_t node = 0;
  for (const uint8_t byte : text) {
    if (children_.find(node, byte) == 0) {
      children_.set(node, byte, static_cast<int32_t>(nodes_.size()));
      nodes_.emplace_back();
    }
    node = children_.find(node, byte);
  }
  nodes_[node] = token;
}

std::vector<AddedTokens::Match> AddedTokens::find(std::string_view text, std::span<const MarkedText::Range> literal,
                                                  bool parse_special) const {
  std::vector<Match> matches;
  for (size_t begin = 0; begin < text.size(); ++begin) {
    if (!starts_token_[static_cast<uint8_t>(text[begin])]) continue;
    while (!literal.empty() && (literal[0].end <= begin || literal[0].begin == literal[0].end)) {
      literal = literal.subspan(1);
    }
    const size_t literal_begin = literal.empty() ? text.size() : literal[0].begin;

    const AddedToken* longest = nullptr;
    size_t end = begin;
    int32_t node = 0;
    for (size_t reached = begin; reached < text.size();) {
      node = children_.find(node, static_cast<uint8_t>(text[reached++]));
      if (node == 0) break;
      const std::optional<AddedToken>& token = nodes_[node];
      if (!token || (token->kind == TokenKind::special && !parse_special)) continue;
      if (token->kind != TokenKind::word && reached > literal_begin) continue;
      longest = &*token;
      end = reached;
    }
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

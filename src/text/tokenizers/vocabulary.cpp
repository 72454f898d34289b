#include "text/tokenizers/vocabulary.h"

#include <functional>
#include <limits>

#include "base/error.h"

namespace inferrel::tokenizers {
namespace {

uint32_t hash_of(std::string_view spelling) { return static_cast<uint32_t>(std::hash<std::string_view>{}(spelling)); }

/// Gemma has these as added tokens, and was trained with them wherever they stand in a text.
bool is_html_tag(std::string_view tag) {
  constexpr std::string_view kNames =
      " a b bbox blockquote body br caption code div em footer h1 h2 h3 h4 h5 h6 html i iframe img li ol p s span"
      " strong sub sup table tbody td tfoot th thead tr u ul ";
  if (!tag.starts_with('<')) return false;
  tag.remove_prefix(tag.starts_with("</") ? 2 : 1);
  tag.remove_suffix(1);
  return has_word(kNames, tag);
}

}  // namespace

bool has_word(std::string_view list, std::string_view word) {
  for (size_t begin = 0, end = 0; begin < list.size(); begin = end + 1) {
    end = std::min(list.find(' ', begin), list.size());
    if (!word.empty() && list.substr(begin, end - begin) == word) return true;
  }
  return false;
}

bool is_tag(std::string_view text) {
  const auto between = [&](std::string_view open, std::string_view close) {
    return text.size() > open.size() + close.size() && text.starts_with(open) && text.ends_with(close);
  };
  return between("<", ">") || between("[", "]") || between("◁", "▷");
}

TokenKind added_token_kind(std::string_view spelling) {
  return is_tag(spelling) && !is_html_tag(spelling) ? TokenKind::markup : TokenKind::word;
}

auto Vocabulary::spelled(std::string_view text, uint32_t hash) const {
  return [this, text, hash](const Slot& slot) { return slot.spelling_hash == hash && spelling(slot.token) == text; };
}

void Vocabulary::add(int64_t id, std::string_view spelling, TokenKind kind, double score) {
  if (id < 0 || id >= kMostTokens) fail("the tokenizer has a token with the id {}; get the model again", id);
  if (spelling.size() > std::numeric_limits<uint16_t>::max() || text_.size() > std::numeric_limits<uint32_t>::max()) {
    fail("the tokenizer's token {} is too long, at {} bytes; get the model again", id, spelling.size());
  }
  if (id >= size()) entries_.resize(id + 1);
  entries_[id] = {score, static_cast<uint32_t>(text_.size()), static_cast<uint16_t>(spelling.size()), kind};
  text_ += spelling;
  const uint32_t hash = hash_of(spelling);
  index_.insert({hash, static_cast<Token>(id)}, spelled(spelling, hash));
}

void Vocabulary::reserve(size_t count) {
  entries_.reserve(count);
  index_.reserve(count);
}

std::optional<Token> Vocabulary::find(std::string_view spelling) const {
  const uint32_t hash = hash_of(spelling);
  const Slot& slot = index_.find(hash, spelled(spelling, hash));
  return slot.empty() ? std::nullopt : std::optional(slot.token);
}

std::optional<Token> Vocabulary::find_text(std::string_view spelling) const {
  const std::optional<Token> token = find(spelling);
  return token && is_text(*token) ? token : std::nullopt;
}

}  // namespace inferrel::tokenizers

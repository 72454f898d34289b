#include "text/tokenizers/pre_tokenizers.h"

#include <utf8proc.h>

#include <array>
#include <bitset>
#include <utility>

#include "text/tokenizers/characters.h"

namespace inferrel::tokenizers {
namespace {

void emit_part(Word word, size_t begin, size_t end, const WordSink& emit) {
  if (begin < end) emit({word.text.substr(begin, end - begin), word.starts_text && begin == 0});
}

/// Makes words of the spans that a pattern leaves: its matches and the gaps between them.
struct SpanJoiner {
  Word word;
  const WordSink& emit;
  Matches matches;
  size_t begin = 0;  ///< With `end`, the word so far.
  size_t end = 0;
  bool after_match = false;

  bool continues_word(bool match) const {
    switch (matches) {
      case Matches::merged_with_previous: return match && !after_match;
      case Matches::merged_with_next: return !match && after_match;
      case Matches::contiguous: return match == after_match;
      default: return false;
    }
  }

  void add_span(size_t span_end, bool match) {
    if (!continues_word(match)) emit_part(word, std::exchange(begin, end), end, emit);
    if (match && matches == Matches::removed) begin = span_end;
    end = span_end;
    after_match = match;
  }
};

enum class BertClass : uint8_t { letter, space, punctuation };

BertClass bert_class(char32_t code) {
  if (is_space(code)) return BertClass::space;
  const auto category = utf8proc_category(static_cast<int32_t>(code));
  const auto last = code < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO;  // ASCII's symbols count too
  return category >= UTF8PROC_CATEGORY_PC && category <= last ? BertClass::punctuation : BertClass::letter;
}

}  // namespace

PreTokenizer split(Pattern pattern, Matches matches, bool invert) {
  return [pattern = std::move(pattern), matches, invert](Word word, const WordSink& emit) {
    SpanJoiner joiner{word, emit, matches};
    pattern.for_each_match(word.text, [&joiner, invert](size_t begin, size_t end) {
      if (begin > joiner.end) joiner.add_span(begin, invert);
      joiner.add_span(end, !invert);
    });
    if (joiner.end < word.text.size()) joiner.add_span(word.text.size(), invert);
    emit_part(word, joiner.begin, joiner.end, emit);
  };
}

PreTokenizer keep_matches(Pattern pattern) { return split(std::move(pattern), Matches::removed, true); }

// By hand, since a pattern would take longer than all of WordPiece.
PreTokenizer bert_words() {
  std::array<BertClass, 128> ascii;
  for (char32_t code = 0; code < ascii.size(); ++code) ascii[code] = bert_class(code);
  return [ascii](Word word, const WordSink& emit) {
    size_t begin = 0;
    for (size_t offset = 0; offset < word.text.size();) {
      const auto [code, size] = character_at(word.text, offset);
      const BertClass kind = code < ascii.size() ? ascii[code] : bert_class(code);
      if (kind != BertClass::letter) emit_part(word, std::exchange(begin, offset + size), offset, emit);
      if (kind == BertClass::punctuation) emit_part(word, offset, begin, emit);
      offset += size;
    }
    emit_part(word, begin, word.text.size(), emit);
  };
}

PreTokenizer spell_bytes() {
  return [](Word word, const WordSink& emit) {
    std::string letters;
    for (const uint8_t byte : word.text) append_character(letters, byte_to_letter(byte));
    emit({letters, word.starts_text});
  };
}

PreTokenizer mark_spaces(std::string mark, Prefix prefix) {
  return [mark = std::move(mark), prefix](Word word, const WordSink& emit) {
    std::string marked = replace_all(word.text, " ", mark);
    const bool wanted = prefix == Prefix::always || (prefix == Prefix::first && word.starts_text);
    if (wanted && !marked.starts_with(mark)) marked.insert(0, mark);
    if (!marked.empty()) emit({marked, word.starts_text});
  };
}

PreTokenizer split_where_no_token_spans(const Vocabulary& vocabulary) {
  const auto for_each_inner_mark = [](std::string_view text, const auto& visit) {
    for (size_t mark = 0; (mark = text.find(kSpaceMark, mark + 1)) != std::string_view::npos;) {
      visit(mark, static_cast<uint8_t>(text[mark - 1]));
    }
  };

  std::bitset<256> spanned;  // by the byte before the mark
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (!vocabulary.is_text(token)) continue;
    for_each_inner_mark(vocabulary.spelling(token), [&](size_t, uint8_t before) { spanned.set(before); });
  }
  // Unknown characters in a row become one token, and the mark would be among them.
  if (!vocabulary.find_text(kSpaceMark)) spanned.set();

  return [=](Word word, const WordSink& emit) {
    size_t begin = 0;
    for_each_inner_mark(word.text, [&](size_t mark, uint8_t before) {
      if (!spanned[before]) emit_part(word, std::exchange(begin, mark), mark, emit);
    });
    emit_part(word, begin, word.text.size(), emit);
  };
}

}  // namespace inferrel::tokenizers

#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "text/tokenizers/pattern.h"
#include "text/tokenizers/vocabulary.h"

namespace inferrel::tokenizers {

/// A stretch of text that no token reaches out of. It is valid UTF-8, and never empty.
struct Word {
  std::string_view text;
  bool starts_text;
};

/// A word's text lasts only for the call.
using WordSink = std::function<void(Word)>;

/// Cuts or rewrites a word, and passes on what it makes.
using PreTokenizer = std::function<void(Word, const WordSink&)>;

/// What becomes of a pattern's matches.
enum class Matches { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// `invert` swaps the matches with what lies between them.
PreTokenizer split(Pattern pattern, Matches matches = Matches::isolated, bool invert = false);

/// Keeps the matches alone, each as a word.
PreTokenizer keep_matches(Pattern pattern);

/// GPT-2's rule, which byte-level tokenizers use unless they bring their own.
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Unicode's punctuation and every ASCII symbol, to go inside a character class.
inline constexpr std::string_view kPunctuation = R"(\p{P}$+<=>^`|~)";

/// Words between white space, and each punctuation mark by itself.
PreTokenizer bert_words();

/// Spells each byte as a letter of the byte-level alphabet.
PreTokenizer spell_bytes();

enum class Prefix { never, first, always };

/// Writes `mark` for each space, and before the words chosen by `prefix` unless they start with it.
PreTokenizer mark_spaces(std::string mark, Prefix prefix);

/// Cuts before each space mark that no token could span. That changes no token, and keeps a model's work small.
PreTokenizer split_where_no_token_spans(const Vocabulary& vocabulary);

}  // namespace inferrel::tokenizers

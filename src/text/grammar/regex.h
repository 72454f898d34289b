#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/gbnf.h"

namespace inferrel::grammar {

class CharacterSet {
 public:
  using Range = std::pair<char32_t, char32_t>;

  CharacterSet() = default;
  explicit CharacterSet(std::vector<Range> ranges);
  static CharacterSet of(std::string_view characters);
  /// Without the surrogates, which UTF-8 cannot hold.
  static CharacterSet all() { return CharacterSet({{0, 0xD7FF}, {0xE000, 0x10FFFF}}); }

  CharacterSet without(const CharacterSet& other) const;
  bool contains(char32_t code) const;
  const std::vector<Range>& ranges() const { return ranges_; }
  /// As a class in XGrammar's regular expressions.
  std::string text() const;
  bool operator==(const CharacterSet&) const = default;

 private:
  std::vector<Range> ranges_;  ///< In order and apart.
};

/// A regular expression as a tree, so that it can be written again for text that is quoted and escaped.
struct Regex {
  enum class Kind { character, sequence, choice, repeat, start, end };

  /// Reads ECMAScript's syntax. Unless `whole`, the expression may match anywhere in a text. Fails, naming the
  /// construct, on what a grammar cannot hold, such as look-around.
  static Regex parse(std::string_view source, bool whole);
  static Regex one_of(CharacterSet set) { return {.kind = Kind::character, .characters = std::move(set)}; }
  static Regex exactly(std::string_view text);
  Regex repeated(int64_t from, int64_t to) const { return {Kind::repeat, {*this}, {}, from, to}; }

  /// Keeps only the texts of so many characters. False, with no change, if that takes more than changing one count.
  bool limit_length(int64_t shortest, int64_t longest);
  /// Gives one atom of XGrammar's syntax for a set of characters.
  using Spelling = std::function<std::string(const CharacterSet&)>;
  /// The rule for its texts, with `quote` on both sides.
  std::string rule(GbnfWriter& writer, const Spelling& spell = &CharacterSet::text, std::string_view quote = "") const;
  /// In XGrammar's syntax.
  std::string text(const Spelling& spell = &CharacterSet::text) const;

  Kind kind = Kind::sequence;
  std::vector<Regex> parts{};
  CharacterSet characters{};
  int64_t least = 0;
  int64_t most = 0;
};

}  // namespace inferrel::grammar

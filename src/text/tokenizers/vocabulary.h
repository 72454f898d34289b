#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizers/flat_table.h"

namespace inferrel::tokenizers {

/// Far above any real vocabulary, yet a stray id cannot ask for gigabytes.
inline constexpr int64_t kMostTokens = 1 << 22;

/// How GGUF and SentencePiece files number the kinds of token.
enum class TokenType { normal = 1, unknown, control, user_defined, unused, byte };

enum class TokenKind : uint8_t {
  unused,   ///< Pads the vocabulary.
  normal,   ///< Produced by the model.
  word,     ///< An added token that is ordinary text, such as a run of spaces.
  markup,   ///< An added token that gives a chat its structure and shows in the output, such as </think>.
  special,  ///< A control token, which shows nothing.
};

/// Whether an added token that is not flagged as special is a word or markup. Files do not say, so its form decides.
TokenKind added_token_kind(std::string_view spelling);

/// Whether a list of words between spaces has this one.
bool has_word(std::string_view list, std::string_view word);

/// Whether the text has the form of a tag: <think>, [INST].
bool is_tag(std::string_view text);

/// Each token's spelling, kind and score, and the way back from a spelling.
class Vocabulary {
 public:
  /// Ids may come in any order, and are checked. Of two equal spellings, the later is the one found.
  void add(int64_t id, std::string_view spelling, TokenKind kind = TokenKind::normal, double score = 0);
  void reserve(size_t count);
  void set_kind(Token token, TokenKind kind) { entries_[token].kind = kind; }

  int size() const { return static_cast<int>(entries_.size()); }
  bool contains(int64_t id) const { return id >= 0 && id < size(); }
  std::string_view spelling(Token token) const { return {&text_[entries_[token].offset], entries_[token].size}; }
  TokenKind kind(Token token) const { return entries_[token].kind; }
  double score(Token token) const { return entries_[token].score; }

  /// Whether a model may make the token out of text. Control tokens and markup come from added tokens alone.
  bool is_text(Token token) const { return kind(token) == TokenKind::normal || kind(token) == TokenKind::word; }

  std::optional<Token> find(std::string_view spelling) const;
  /// As `find`, among the tokens that are text.
  std::optional<Token> find_text(std::string_view spelling) const;

 private:
  struct Entry {
    double score = 0;
    uint32_t offset = 0;
    uint16_t size = 0;
    TokenKind kind = TokenKind::unused;
  };
  struct Slot {
    uint32_t spelling_hash = 0;
    Token token = -1;

    uint64_t hash() const { return spelling_hash; }
    bool empty() const { return token < 0; }
  };

  auto spelled(std::string_view text, uint32_t hash) const;

  std::string text_;
  std::vector<Entry> entries_;
  FlatTable<Slot> index_;
};

}  // namespace inferrel::tokenizers

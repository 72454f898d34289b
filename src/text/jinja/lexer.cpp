#include "text/jinja/lexer.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/errors.h"
#include "text/jinja/unicode.h"

namespace inferrel::jinja {
namespace {

using Kind = Lexeme::Kind;

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";

/// With every line ending as LF, and without the last one.
std::string with_plain_line_endings(std::string_view source) {
  std::string result;
  for (size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) result += source[at] == '\r' ? '\n' : source[at];
  }
  if (result.ends_with('\n')) result.pop_back();
  return result;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Lexeme> run() && {
    while (at_ < source_.size()) {
      const size_t tag = find_tag(at_);
      lex_text_before(tag);
      if (at_ < source_.size()) lex_tag();
    }
    add(Kind::end, "");
    return std::move(lexemes_);
  }

 private:
  char char_at(size_t offset) const { return offset < source_.size() ? source_[offset] : '\0'; }
  bool is_one_of(size_t offset, std::string_view set) const { return set.find(char_at(offset)) != kNowhere; }
  bool starts_at(size_t offset, std::string_view text) const { return source_.substr(offset).starts_with(text); }
  void add(Kind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }

  void advance_to(size_t offset) {
    line_ += std::count(source_.begin() + at_, source_.begin() + offset, '\n');
    at_ = offset;
  }

  void add_until(Kind kind, size_t end) {
    add(kind, source_.substr(at_, end - at_));
    advance_to(end);
  }

  size_t find_tag(size_t from) const {
    while (from < source_.size() && !(source_[from] == '{' && is_one_of(from + 1, "{%#"))) ++from;
    return from;
  }

  size_t after_opening(size_t tag) const { return tag + (is_one_of(tag + 2, "-+") ? 3 : 2); }

  /// Where the text resumes if `closing` stands at `offset`, with or without a sign. Otherwise kNowhere.
  size_t after_closing(size_t offset, std::string_view closing, bool trims_newline) const {
    if (char_at(offset) == '-' && starts_at(offset + 1, closing)) return skip_spaces(source_, offset + 3);
    if (char_at(offset) == '+' && starts_at(offset + 1, closing) && trims_newline) return offset + 3;
    if (!starts_at(offset, closing)) return kNowhere;
    return offset + (trims_newline && char_at(offset + 2) == '\n' ? 3 : 2);
  }

  /// Where the text resumes if the tag at `tag` holds just `word`. Otherwise kNowhere.
  size_t after_lone_word(size_t tag, std::string_view word, bool trims_newline) const {
    if (!starts_at(tag, "{%")) return kNowhere;
    const size_t begin = skip_spaces(source_, after_opening(tag));
    if (!starts_at(begin, word)) return kNowhere;
    return after_closing(skip_spaces(source_, begin + word.size()), "%}", trims_newline);
  }

  void lex_text_before(size_t tag) {
    std::string_view text = source_.substr(at_, tag - at_);
    if (char_at(tag + 2) == '-') {
      text = without_trailing_spaces(text);
    } else if (is_one_of(tag + 1, "%#") && char_at(tag + 2) != '+') {
      const size_t line_begin = text.rfind('\n') + 1;
      const bool begins_line = line_begin > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (begins_line && skip_spaces(text, line_begin) == text.size()) text = text.substr(0, line_begin);
    }
    if (!text.empty()) add(Kind::text, text);
    advance_to(tag);
  }

  void lex_tag() {
    if (starts_at(at_, "{#")) return skip_comment();
    if (starts_at(at_, "{{")) return lex_code(Kind::print_begin, Kind::print_end, "}}");
    const size_t raw_text = after_lone_word(at_, "raw", false);
    if (raw_text != kNowhere) return lex_raw(raw_text);
    lex_code(Kind::block_begin, Kind::block_end, "%}");
  }

  void skip_comment() {
    for (size_t offset = after_opening(at_); offset < source_.size(); ++offset) {
      if (const size_t end = after_closing(offset, "#}", true); end != kNowhere) return advance_to(end);
    }
    fail_on_syntax(line_, "a comment is never closed");
  }

  void lex_raw(size_t begin) {
    advance_to(begin);
    for (size_t tag = find_tag(at_); tag < source_.size(); tag = find_tag(tag + 1)) {
      if (const size_t end = after_lone_word(tag, "endraw", true); end != kNowhere) {
        lex_text_before(tag);
        return advance_to(end);
      }
    }
    fail_on_syntax(line_, "'raw' has no 'endraw'");
  }

  void lex_code(Kind begin_kind, Kind end_kind, std::string_view closing) {
    const int first_line = line_;
    add_until(begin_kind, after_opening(at_));
    open_braces_ = 0;
    for (advance_to(skip_spaces(source_, at_)); at_ < source_.size(); advance_to(skip_spaces(source_, at_))) {
      // The "}}" that ends a nested dict does not end the tag.
      const size_t end = open_braces_ > 0 ? kNowhere : after_closing(at_, closing, end_kind == Kind::block_end);
      if (end != kNowhere) {
        add(end_kind, closing);
        return advance_to(end);
      }
      lex_word();
    }
    fail_on_syntax(first_line, str("a tag is never closed by '{}'", closing));
  }

  void lex_word() {
    if (is_one_of(at_, "'\"")) return lex_string();
    if (is_one_of(at_, kDigits)) return lex_number();
    if (const size_t end = after_name(at_); end > at_) return add_until(Kind::name, end);
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (starts_at(at_, symbol)) return add_until(Kind::symbol, at_ + 2);
    }
    if (!is_one_of(at_, "+-*/%~[](){}<>=.:|,")) {
      fail_on_syntax(line_, str("unexpected '{}'", source_.substr(at_, character_at(source_, at_).size)));
    }
    open_braces_ += (source_[at_] == '{') - (source_[at_] == '}');
    add_until(Kind::symbol, at_ + 1);
  }

  size_t after_name(size_t offset) const {
    while (offset < source_.size()) {
      const Character character = character_at(source_, offset);
      if (character.code_point != '_' && !is_letter_or_number(character.code_point)) break;
      offset += character.size;
    }
    return offset;
  }

  size_t after_digits(size_t offset) const {
    return std::min(source_.find_first_not_of("0123456789_", offset), source_.size());
  }

  void lex_number() {
    if (source_[at_] == '0' && is_one_of(at_ + 1, "bBoOxX")) return add_until(Kind::integer, after_name(at_));
    const size_t integer_end = after_digits(at_);
    if (source_[at_ - 1] == '.') return add_until(Kind::integer, integer_end);  // `rows.0.1` is two indices.
    size_t end = integer_end;
    if (char_at(end) == '.' && is_one_of(end + 1, kDigits)) end = after_digits(end + 1);
    const size_t exponent = end + (is_one_of(end + 1, "+-") ? 2 : 1);
    if (is_one_of(end, "eE") && is_one_of(exponent, kDigits)) end = after_digits(exponent);
    add_until(end == integer_end ? Kind::integer : Kind::real, end);
  }

  void lex_string() {
    std::string text;
    size_t offset = at_ + 1;
    while (char_at(offset) != source_[at_]) {
      if (offset >= source_.size()) fail_on_syntax(line_, "a string is never closed");
      const char character = source_[offset++];
      text += character == '\\' ? take_escape(offset) : std::string(1, character);
    }
    add(Kind::string, text);
    advance_to(offset + 1);
  }

  /// Python's escapes. `offset` is just past the backslash, and moves past the rest.
  std::string take_escape(size_t& offset) const {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    if (is_one_of(offset, kLetters)) return {kMeanings[kLetters.find(source_[offset++])]};
    if (char_at(offset) == '\n') {
      ++offset;
      return "";
    }
    const bool octal = is_one_of(offset, "01234567");
    if (!octal && !is_one_of(offset, "xuU")) return "\\";

    const char letter = octal ? '\0' : source_[offset++];
    const size_t size = octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    const std::string_view digits = source_.substr(offset, size);
    uint32_t code_point = 0;
    const size_t read =
        std::from_chars(digits.data(), digits.data() + digits.size(), code_point, octal ? 8 : 16).ptr - digits.data();
    if ((!octal && read < size) || !utf8proc_codepoint_valid(static_cast<int32_t>(code_point))) {
      fail_on_syntax(line_, str("the escape '\\{}{}' is not a character", letter, digits));
    }
    offset += read;
    return to_utf8(static_cast<int32_t>(code_point));
  }

  std::string_view source_;
  size_t at_ = 0;
  int line_ = 1;
  int open_braces_ = 0;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) { return Lexer(with_plain_line_endings(source)).run(); }

}  // namespace inferrel::jinja

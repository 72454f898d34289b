#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace inferrel::chat {

/// A stretch of a model's markup, from which both its parser and its grammar follow. In the source:
///
/// - `{name}` is a tool's name, `{key}` an argument's, and `{id}` a word that means nothing.
/// - `{arguments}` is an object, `{parameters}` the arguments one by one, and `{value}` one argument's value.
///   One of these three at most is the pattern's body, between its head and its tail.
/// - `{is_string}` is "true" or "false".
/// - A newline, or `~` with any spaces after it, stands for any white space or none, and is written without the `~`.
///   Beside `{value}` a newline stands for one at most, since the rest belongs to the value.
class Pattern {
 public:
  enum class Kind { text, gap, newline, name, key, id, is_string, arguments, parameters, value };

  struct Part {
    Kind kind;
    std::string text{};
  };
  using Parts = std::span<const Part>;

  Pattern() = default;
  Pattern(const std::string& source);
  Pattern(const char* source) : Pattern(std::string(source)) {}
  Pattern operator+(const Pattern& next) const;

  bool empty() const { return parts_.empty(); }
  Parts parts() const { return parts_; }
  Parts head() const { return parts().first(body_at()); }
  Parts tail() const { return parts().subspan(std::min(body_at() + 1, parts_.size())); }
  bool has(Kind kind) const;
  /// Its first text.
  const std::string& opening() const { return opening_of(parts_); }
  /// Whether it opens with a tag. Ordinary text could be anyone's, so it is markup only at the start of a message.
  bool is_tagged() const { return opening().find_first_of("<[]") == 0; }

  static const std::string& opening_of(Parts parts);

 private:
  size_t body_at() const;

  std::vector<Part> parts_;
};

struct Match {
  enum class Result { no, maybe, yes };

  Result result = Result::no;  ///< Maybe: more text will tell.
  size_t size = 0;
  std::string_view word{};  ///< The name or the key.
  std::optional<bool> is_string{};
};

/// Matches parts without a body at the start of a text. It reads a bounded stretch, so asking again as the text grows
/// keeps the whole linear.
Match match(Pattern::Parts parts, std::string_view text);

/// Parts without a body, as a model would write them.
std::string write(Pattern::Parts parts, std::string_view word = {}, bool is_string = false);

inline constexpr std::string_view kWhiteSpace = " \n\r\t";

}  // namespace inferrel::chat

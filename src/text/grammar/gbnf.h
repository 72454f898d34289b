#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace inferrel::grammar {

inline constexpr int64_t kUnbounded = -1;

std::string literal(std::string_view text);
/// One of the expressions, of which there is at least one.
std::string choice(std::span<const std::string> expressions);
/// "{2,5}" and the like, as GBNF and regular expressions write them.
std::string times(int64_t least, int64_t most);

/// Collects the rules of a GBNF grammar, with XGrammar's extensions. Methods return the name of a rule.
class GbnfWriter {
 public:
  /// Equal bodies share a rule.
  std::string rule(const std::string& body);
  /// For a rule that may refer to itself.
  std::string declare();
  void define(const std::string& name, const std::string& body);

  /// For expressions with no count above 128. Regex::rule takes any.
  std::string regex(std::string_view expression);
  /// Any text that holds none of these.
  std::string text_without(std::span<const std::string> markers);
  /// Any text, but each marker is followed by its rule. Unless `again`, the first such rule ends the text.
  std::string text_with(const std::map<std::string, std::string>& rule_after, bool again);
  /// Some white space, or none. It is bounded, so that a model cannot get lost in it.
  std::string gap() { return regex(R"( ?|\n{1,3}[ \t]{0,40})"); }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::map<std::string, std::string> names_;
  int64_t count_ = 0;
};

}  // namespace inferrel::grammar

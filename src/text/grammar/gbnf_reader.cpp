#include "text/grammar/gbnf_reader.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "text/grammar/regex.h"
#include "text/tokenizers/characters.h"

namespace inferrel::grammar {
namespace {

constexpr int kMostNesting = 64;
constexpr uint32_t kMostRepeats = 100'000'000;
constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

class Reader {
 public:
  Reader(std::string_view source, GbnfWriter& writer) : source_(source), rest_(source), writer_(writer) {}

  std::string root() {
    take("\xEF\xBB\xBF");
    for (skip_space(); !rest_.empty();) {
      if (!at_definition()) refuse("a rule must start with its name and ::=");
      Rule& rule = rule_named(take_name());
      skip_space();
      take("::=");
      rule.body = alternatives(0);  // as in llama.cpp, the last definition counts
    }
    if (!rules_.contains("root")) fail("the grammar has no rule named \"root\"; add one");
    for (const auto& [name, rule] : rules_) {
      rest_ = rule.first_use;
      if (rule.body.empty()) refuse(str("the rule \"{}\" is not defined", name));
      writer_.define(rule.name, rule.body);
    }
    return rules_["root"].name;
  }

 private:
  struct Rule {
    std::string name;  ///< The writer's.
    std::string_view first_use;
    std::string body{};
  };

  [[noreturn]] void refuse(std::string_view why) const {
    const auto line = 1 + std::ranges::count(source_.substr(0, source_.size() - rest_.size()), '\n');
    fail("the grammar is not valid at line {}: {}; correct it", line, why);
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view take_up_to(size_t size) {
    const std::string_view text = rest_.substr(0, size);
    rest_.remove_prefix(text.size());
    return text;
  }

  std::string_view take_name() { return take_up_to(rest_.find_first_not_of(kNameCharacters)); }

  void skip_space() {
    do take_up_to(rest_.find_first_not_of(" \t\r\n"));
    while (rest_.starts_with('#') && !take_up_to(rest_.find_first_of("\r\n")).empty());
  }

  /// A rule goes on until the next one starts, over any number of lines.
  bool at_definition() {
    const std::string_view before = rest_;
    const bool named = !take_name().empty();
    skip_space();
    const bool defines = named && rest_.starts_with("::=");
    rest_ = before;
    return defines;
  }

  Rule& rule_named(std::string_view name) {
    const auto [entry, is_new] = rules_.try_emplace(name);
    if (is_new) entry->second = {writer_.declare(), rest_};
    return entry->second;
  }

  std::string alternatives(int depth) {
    if (depth > kMostNesting) refuse(str("groups are nested more than {} deep", kMostNesting));
    std::vector<std::string> options(1);
    for (skip_space(); !rest_.empty() && !rest_.starts_with(')') && !at_definition(); skip_space()) {
      if (take("|")) {
        options.emplace_back();
      } else {
        options.back() += " " + repeated(element(depth));
      }
    }
    std::ranges::replace(options, std::string(), literal(""));
    return choice(options);
  }

  std::string element(int depth) {
    if (take("\"")) return text();
    if (take("[")) return any_of(character_class());
    if (take(".")) return any_of(CharacterSet::all());
    if (take("(")) {
      const std::string inner = alternatives(depth + 1);
      if (!take(")")) refuse("a '(' is not closed");
      return "(" + inner + ")";
    }
    if (take("<") || take("!<")) refuse("a token cannot be named, but its text can be written in quotes");
    const std::string_view name = take_name();
    if (name.empty()) refuse("a string, a class, a group or a rule's name must come here");
    return rule_named(name).name;
  }

  std::string repeated(std::string operand) {
    for (int count = 0;; ++count) {
      skip_space();
      if (rest_.empty() || std::string_view("*+?{").find(rest_[0]) == std::string_view::npos) return operand;
      if (count > kMostNesting) refuse(str("more than {} repeats follow one another", kMostNesting));
      if (count > 0) operand = writer_.rule(operand);
      operand += take("{") ? counts() : std::string(take_up_to(1));
    }
  }

  std::string counts() {
    const auto count = [&] {
      skip_space();
      const int64_t value = number(10, std::string_view::npos);
      skip_space();
      return value;
    };
    const int64_t least = count();
    int64_t most = least;
    if (take(",")) {
      skip_space();
      most = rest_.starts_with('}') ? kUnbounded : count();
    }
    if (!take("}")) refuse("a '{' is not closed");
    if (most != kUnbounded && most < least) refuse("a count's ends are in the wrong order");
    return times(least, most);
  }

  uint32_t number(int base, size_t width) {
    const std::string_view field = rest_.substr(0, width);
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value, base);
    const size_t size = end - field.data();
    if (size == 0 || (width != std::string_view::npos && size < width)) refuse("a number lacks its digits");
    if (error != std::errc() || value > kMostRepeats) refuse(str("a number is above {}", kMostRepeats));
    rest_.remove_prefix(size);
    return value;
  }

  char32_t next() {
    if (rest_.empty()) refuse("a string or a class is not closed");
    const auto [code, size] = tokenizers::character_at(rest_, 0);
    rest_.remove_prefix(size);
    return code;
  }

  char32_t character() {
    if (!take("\\")) return next();
    switch (const char32_t code = next()) {
      case 'n': return '\n';
      case 'r': return '\r';
      case 't': return '\t';
      case 'x': return number(16, 2);
      case 'u': return number(16, 4);
      case 'U': return number(16, 8);
      default:
        if (code >= 0x80 || std::isalnum(static_cast<int>(code))) refuse("an escape is unknown");
        return code;
    }
  }

  std::string text() {
    std::string bytes;
    while (!take("\"")) {
      const char32_t code = character();
      if (code == 0 || !CharacterSet::all().contains(code)) refuse("a string has a NUL or half a character");
      tokenizers::append_character(bytes, code);
    }
    return literal(bytes);
  }

  CharacterSet character_class() {
    const bool negated = take("^");
    std::vector<CharacterSet::Range> ranges;
    while (!take("]")) {
      const char32_t first = character();
      const char32_t last = !rest_.starts_with("-]") && take("-") ? character() : first;
      if (first <= last) ranges.emplace_back(first, last);
    }
    const CharacterSet others = CharacterSet::all().without(CharacterSet(ranges));
    return negated ? others : CharacterSet::all().without(others);
  }

  std::string any_of(const CharacterSet& characters) const {
    if (characters.ranges().empty()) refuse("a class has no characters");
    std::string result = "[";
    for (const auto& [first, last] : characters.ranges()) {
      result += str("\\U{:08x}-\\U{:08x}", uint32_t{first}, uint32_t{last});
    }
    return result + "]";
  }

  std::string_view source_;
  std::string_view rest_;
  GbnfWriter& writer_;
  std::map<std::string_view, Rule> rules_;
};

}  // namespace

std::string read_gbnf(std::string_view source, GbnfWriter& writer) { return Reader(source, writer).root(); }

}  // namespace inferrel::grammar

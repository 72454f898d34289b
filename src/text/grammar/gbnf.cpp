#include "text/grammar/gbnf.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "text/json_text.h"
#include "text/tokenizers/characters.h"

namespace inferrel::grammar {
namespace {

constexpr int64_t kMostRules = 50'000;
constexpr size_t kMostBytes = 8 << 20;

}  // namespace

std::string literal(std::string_view text) { return json_string(text); }

std::string choice(std::span<const std::string> expressions) {
  return expressions.size() == 1 ? expressions[0] : str("({})", fmt::join(expressions, " | "));
}

std::string times(int64_t least, int64_t most) {
  if (most != kUnbounded) return least == 0 && most == 1 ? "?" : str("{{{},{}}}", least, most);
  return least == 0 ? "*" : least == 1 ? "+" : str("{{{},}}", least);
}

std::string GbnfWriter::rule(const std::string& body) {
  const auto [entry, is_new] = names_.try_emplace(body);
  if (is_new) define(entry->second = declare(), body);
  return entry->second;
}

std::string GbnfWriter::declare() { return str("r{}", count_++); }

void GbnfWriter::define(const std::string& name, const std::string& body) {
  text_ += str("{} ::= {}\n", name, body.empty() ? literal("") : body);
  if (count_ > kMostRules || text_.size() > kMostBytes) {
    fail("the constraint takes over {} rules or {} MiB; use a smaller schema or grammar", kMostRules, kMostBytes >> 20);
  }
}

std::string GbnfWriter::regex(std::string_view expression) {
  // XGrammar's "?" enters a group at its end, so that (ab*)? would allow "b". And it may confuse an expression's ends,
  // unless an empty group joins them into one.
  return rule(str("Regex({})", literal(str("({})()", tokenizers::replace_all(expression, ")?", "){0,1}")))));
}

std::string GbnfWriter::text_without(std::span<const std::string> markers) {
  std::vector<std::string> quoted;
  for (const std::string& marker : markers) quoted.push_back(literal(marker));
  return rule(str("TagDispatch(loop_after_dispatch=false, excludes=({}))", fmt::join(quoted, ", ")));
}

std::string GbnfWriter::text_with(const std::map<std::string, std::string>& rule_after, bool again) {
  std::string pairs;
  for (const auto& [marker, name] : rule_after) pairs += str("({}, {}), ", literal(marker), name);
  return rule(str("TagDispatch({}loop_after_dispatch={})", pairs, again));
}

}  // namespace inferrel::grammar

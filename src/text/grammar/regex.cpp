#include "text/grammar/regex.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "text/tokenizers/characters.h"

namespace inferrel::grammar {
namespace {

using Kind = Regex::Kind;

constexpr int kMostNesting = 32;
constexpr int64_t kMostRepeats = 100'000'000;
/// XGrammar writes out each repeat of up to this many, and counts longer ones.
constexpr int64_t kMostUnrolled = 128;
constexpr int64_t kMostUnrolledCharacters = 4096;

CharacterSet digits() { return CharacterSet({{'0', '9'}}); }
CharacterSet word_characters() { return CharacterSet({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}); }
CharacterSet spaces() {
  std::vector<CharacterSet::Range> ranges =
      CharacterSet::of(" \u00A0\u1680\u2028\u2029\u202F\u205F\u3000\uFEFF").ranges();
  ranges.insert(ranges.end(), {{'\t', '\r'}, {0x2000, 0x200A}});
  return CharacterSet(ranges);
}

class Parser {
 public:
  explicit Parser(std::string_view source) : rest_(source) {}

  Regex whole() {
    Regex result = alternatives(0);
    if (!rest_.empty()) fail("a ')' closes nothing");
    return result;
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t next() {
    if (rest_.empty()) fail("it ends too soon");
    const auto [code, size] = tokenizers::character_at(rest_, 0);
    rest_.remove_prefix(size);
    return code;
  }

  std::optional<int64_t> number(int base = 10, size_t width = std::string_view::npos) {
    const std::string_view field = rest_.substr(0, width);
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value, base);
    if (error == std::errc::invalid_argument) return std::nullopt;
    if (error != std::errc() || value > kMostRepeats) fail("a number is above {}", kMostRepeats);
    rest_.remove_prefix(end - field.data());
    return value;
  }

  Regex alternatives(int depth) {
    if (depth > kMostNesting) fail("groups are nested more than {} deep", kMostNesting);
    Regex result{Kind::choice, {Regex{}}};
    while (!rest_.empty() && !rest_.starts_with(')')) {
      if (take("|")) {
        result.parts.emplace_back();
      } else {
        result.parts.back().parts.push_back(quantified(atom(depth)));
      }
    }
    return result.parts.size() == 1 ? std::move(result.parts[0]) : std::move(result);
  }

  Regex quantified(Regex operand) {
    Regex result{.kind = Kind::repeat, .most = kUnbounded};
    if (take("+")) {
      result.least = 1;
    } else if (take("?")) {
      result.most = 1;
    } else if (!take("*") && !counts(result)) {
      return operand;
    }
    take("?");  // a lazy repeat allows the same texts
    result.parts.push_back(std::move(operand));
    return result;
  }

  /// A brace that starts no count is an ordinary character.
  bool counts(Regex& repeat) {
    const std::string_view before = rest_;
    if (const std::optional<int64_t> least = take("{") ? number() : std::nullopt) {
      repeat.least = *least;
      repeat.most = take(",") ? number().value_or(kUnbounded) : *least;
      if (repeat.most != kUnbounded && repeat.most < repeat.least) fail("a count's ends are in the wrong order");
      if (take("}")) return true;
    }
    rest_ = before;
    return false;
  }

  Regex atom(int depth) {
    if (take("^") || take("\\A")) return {Kind::start};
    if (take("$") || take("\\Z") || take("\\z")) return {Kind::end};
    if (take(".")) return Regex::one_of(CharacterSet::all().without(CharacterSet::of("\n\r\u2028\u2029")));
    if (take("[")) return Regex::one_of(character_class());
    if (take("(")) return group(depth);
    if (take("*") || take("+") || take("?")) fail("a repeat follows nothing");
    if (rest_.starts_with("\\b")) fail("it has a word boundary");
    return Regex::one_of(character());
  }

  Regex group(int depth) {
    if (take("?=") || take("?!") || take("?<=") || take("?<!")) fail("it looks ahead or behind");
    if (take("?<") || take("?P<")) {
      while (!take(">")) next();
    } else if (!take("?:") && take("?")) {
      fail("a group has flags");
    }
    Regex inner = alternatives(depth + 1);
    if (!take(")")) fail("a '(' is not closed");
    return inner;
  }

  CharacterSet character_class() {
    const auto is_single = [](const auto& ranges) { return ranges.size() == 1 && ranges[0].first == ranges[0].second; };
    const bool negated = take("^");
    std::vector<CharacterSet::Range> ranges;
    while (!take("]")) {
      std::vector<CharacterSet::Range> item = character().ranges();
      if (is_single(item) && !rest_.starts_with("-]") && take("-")) {
        const std::vector<CharacterSet::Range> last = character().ranges();
        if (!is_single(last) || last[0].first < item[0].first) fail("a range of characters has no proper end");
        item[0].second = last[0].first;
      }
      ranges.insert(ranges.end(), item.begin(), item.end());
    }
    const CharacterSet others = CharacterSet::all().without(CharacterSet(ranges));
    return negated ? others : CharacterSet::all().without(others);
  }

  CharacterSet character() {
    const auto single = [](char32_t code) { return CharacterSet({{code, code}}); };
    if (!take("\\")) return single(next());
    const char32_t code = next();
    switch (code) {
      case 'd': return digits();
      case 'w': return word_characters();
      case 's': return spaces();
      case 'D': return CharacterSet::all().without(digits());
      case 'W': return CharacterSet::all().without(word_characters());
      case 'S': return CharacterSet::all().without(spaces());
      case 'n': return single('\n');
      case 'r': return single('\r');
      case 't': return single('\t');
      case 'f': return single('\f');
      case 'v': return single('\v');
      case 'b': return single('\b');
      case '0': return single(0);
      case 'x': return single(code_point(2));
      case 'u': return single(code_point(4));
      default:
        if (word_characters().contains(code) && code != '_') fail("it has the escape \\{}", static_cast<char>(code));
        return single(code);
    }
  }

  char32_t code_point(size_t width) {
    const bool braced = take("{");
    const std::optional<int64_t> code = number(16, braced ? 6 : width);
    if (!code || (braced && !take("}"))) fail("an escape lacks its digits");
    return static_cast<char32_t>(*code);
  }

  std::string_view rest_;
};

/// Takes away the anchors at the ends of an expression, and lets any text stand at an open end that has none.
void settle_ends(Regex& node, bool open_start, bool open_end) {
  if (node.kind == Kind::choice) {
    for (Regex& part : node.parts) settle_ends(part, open_start, open_end);
    return;
  }
  std::vector<Regex>& parts = node.parts;
  if (!parts.empty() && parts.front().kind == Kind::start) {
    parts.erase(parts.begin());
    open_start = false;
  }
  if (!parts.empty() && parts.back().kind == Kind::end) {
    parts.pop_back();
    open_end = false;
  }
  if (parts.size() == 1 && (parts[0].kind == Kind::choice || parts[0].kind == Kind::sequence)) {
    return settle_ends(parts[0], open_start, open_end);
  }
  const Regex anything = Regex::one_of(CharacterSet::all()).repeated(0, kUnbounded);
  if (open_start) parts.insert(parts.begin(), anything);
  if (open_end) parts.push_back(anything);
}

/// Fails on what cannot be compiled, and counts the characters that XGrammar will write out.
int64_t checked_size(const Regex& node) {
  if (node.kind == Kind::start || node.kind == Kind::end) fail("an anchor stands in its middle");
  if (node.kind == Kind::character && node.characters.ranges().empty()) fail("a class has no characters");
  int64_t size = node.parts.empty() ? 1 : 0;
  for (const Regex& part : node.parts) size += checked_size(part);
  if (const int64_t copies = std::max(node.least, node.most); copies > 1 && copies <= kMostUnrolled) size *= copies;
  if (size > kMostUnrolledCharacters) fail("it is longer than {} characters with its repeats", kMostUnrolledCharacters);
  return size;
}

/// Also one of few copies that are large, such as any character with its escapes: writing those out takes milliseconds.
bool has_long_repeat(const Regex& node, const Regex::Spelling& spell) {
  constexpr int64_t kMostUnrolledBytes = 1024;
  if (std::ranges::any_of(node.parts, [&](const Regex& part) { return has_long_repeat(part, spell); })) return true;
  const int64_t copies = std::max(node.least, node.most);
  return copies > kMostUnrolled || (copies > 1 && copies * std::ssize(node.parts[0].text(spell)) > kMostUnrolledBytes);
}

/// The fewest and the most characters that an expression matches. They are doubles so that none overflows.
std::pair<double, double> lengths(const Regex& node) {
  if (node.kind == Kind::character) return {1, 1};
  std::pair<double, double> result = node.parts.empty() ? std::pair(0.0, 0.0) : lengths(node.parts[0]);
  if (node.kind == Kind::repeat) {
    const double most = node.most == kUnbounded ? 1e18 : static_cast<double>(node.most);
    return {result.first * static_cast<double>(node.least), std::min(1e18, result.second * most)};
  }
  for (size_t index = 1; index < node.parts.size(); ++index) {
    const auto [least, most] = lengths(node.parts[index]);
    result = node.kind == Kind::choice ? std::pair(std::min(result.first, least), std::max(result.second, most))
                                       : std::pair(result.first + least, result.second + most);
  }
  return result;
}

}  // namespace

CharacterSet::CharacterSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const Range& range : ranges) {
    if (ranges_.empty() || range.first > ranges_.back().second + 1) ranges_.push_back(range);
    ranges_.back().second = std::max(ranges_.back().second, range.second);
  }
}

CharacterSet CharacterSet::of(std::string_view characters) {
  std::vector<Range> ranges;
  for (size_t at = 0; at < characters.size();) {
    const auto [code, size] = tokenizers::character_at(characters, at);
    ranges.emplace_back(code, code);
    at += size;
  }
  return CharacterSet(ranges);
}

CharacterSet CharacterSet::without(const CharacterSet& other) const {
  CharacterSet result;
  for (auto [first, last] : ranges_) {
    auto hole = std::ranges::lower_bound(other.ranges_, first, {}, &Range::second);
    for (; hole != other.ranges_.end() && hole->first <= last; ++hole) {
      if (hole->first > first) result.ranges_.emplace_back(first, hole->first - 1);
      first = hole->second + 1;
    }
    if (first <= last) result.ranges_.emplace_back(first, last);
  }
  return result;
}

bool CharacterSet::contains(char32_t code) const {
  return std::ranges::any_of(ranges_, [&](const Range& range) { return range.first <= code && code <= range.second; });
}

std::string CharacterSet::text() const {
  const auto escaped = [](char32_t code) { return str("\\u{{{:x}}}", static_cast<uint32_t>(code)); };
  std::string result = "[";
  for (const auto& [first, last] : ranges_) result += escaped(first) + (first == last ? "" : "-" + escaped(last));
  return result + "]";
}

Regex Regex::parse(std::string_view source, bool whole) {
  Regex result = Parser(source).whole();
  settle_ends(result, !whole, !whole);
  checked_size(result);
  return result;
}

Regex Regex::exactly(std::string_view text) {
  Regex result;
  for (size_t at = 0, size = 0; at < text.size(); at += size) {
    size = tokenizers::character_at(text, at).size;
    result.parts.push_back(one_of(CharacterSet::of(text.substr(at, size))));
  }
  return result;
}

bool Regex::limit_length(int64_t shortest, int64_t longest) {
  const auto [own_least, own_most] = lengths(*this);
  const bool short_enough = longest == kUnbounded || own_most <= static_cast<double>(longest);
  if (own_least >= static_cast<double>(shortest) && short_enough) return true;
  if (kind == Kind::repeat) {
    const int64_t from = std::max(least, shortest);
    const int64_t to = short_enough ? most : longest;
    if (lengths(parts[0]) != std::pair(1.0, 1.0) || (to != kUnbounded && from > to)) return false;
    least = from;
    most = to;
    return true;
  }
  if (kind != Kind::sequence) return false;
  Regex* varying = nullptr;
  int64_t fixed = 0;
  for (Regex& part : parts) {
    const auto [part_least, part_most] = lengths(part);
    if (part_least == part_most && part_least <= kMostRepeats) {
      fixed += static_cast<int64_t>(part_least);
    } else if (std::exchange(varying, &part)) {
      return false;
    }
  }
  if (!varying || (longest != kUnbounded && longest < fixed)) return false;
  return varying->limit_length(shortest - fixed, longest == kUnbounded ? kUnbounded : longest - fixed);
}

/// XGrammar's expressions lose count of a long repeat that stands beside other choices. Its rules do not.
std::string Regex::rule(GbnfWriter& writer, const Spelling& spell, std::string_view quote) const {
  if (!has_long_repeat(*this, spell)) return writer.regex(str("{0}{1}{0}", quote, text(spell)));
  std::string body;
  for (const Regex& part : parts)
    body += (body.empty() || kind != Kind::choice ? " " : " | ") + part.rule(writer, spell);
  return writer.rule(str("{0} ({1}){2} {0}", literal(quote), body, kind == Kind::repeat ? times(least, most) : ""));
}

std::string Regex::text(const Spelling& spell) const {
  if (kind == Kind::character) return spell(characters);
  std::string result = "(";
  for (const Regex& part : parts)
    result += (kind == Kind::choice && &part != parts.data() ? "|" : "") + part.text(spell);
  result += ')';
  if (kind != Kind::repeat) return result;
  // Where XGrammar writes out {n,}, it may loop back into the middle of a copy.
  if (most == kUnbounded && least > 1) return str("{0}{{{1}}}{0}+", result, least - 1);
  return result + times(least, most);
}

}  // namespace inferrel::grammar

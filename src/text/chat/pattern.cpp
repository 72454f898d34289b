#include "text/chat/pattern.h"

#include <algorithm>

namespace inferrel::chat {
namespace {

using Kind = Pattern::Kind;
using Result = Match::Result;

constexpr size_t kLongestMatch = 2048;

constexpr std::pair<std::string_view, Kind> kPlaceholders[] = {
    {"{name}", Kind::name},
    {"{key}", Kind::key},
    {"{id}", Kind::id},
    {"{is_string}", Kind::is_string},
    {"{value}", Kind::value},
    {"{arguments}", Kind::arguments},
    {"{parameters}", Kind::parameters},
};

/// The characters that end the word in a placeholder, given the parts after it.
std::string word_enders(Kind kind, Pattern::Parts after) {
  const std::string next = Pattern::opening_of(after).substr(0, 1);
  return next + (kind == Kind::key || next == "\"" ? "\n" : " \n\r\t<>[]{}()\"");
}

}  // namespace

Pattern::Pattern(const std::string& source) {
  for (std::string_view rest = source; !rest.empty();) {
    const auto* const placeholder =
        std::ranges::find_if(kPlaceholders, [&](const auto& known) { return rest.starts_with(known.first); });
    size_t size = 1;
    if (placeholder != std::end(kPlaceholders)) {
      parts_.push_back({placeholder->second});
      size = placeholder->first.size();
    } else if (rest[0] == '\n' || rest[0] == '~') {
      size = std::min(rest.find_first_not_of(kWhiteSpace, 1), rest.size());
      parts_.push_back({Kind::gap, std::string(rest.substr(0, size).substr(rest[0] == '~' ? 1 : 0))});
    } else {
      if (parts_.empty() || parts_.back().kind != Kind::text) parts_.push_back({Kind::text});
      parts_.back().text += rest[0];
    }
    rest.remove_prefix(size);
  }
  if (!has(Kind::value)) return;
  for (const size_t beside : {body_at() - 1, body_at() + 1}) {
    if (parts_.at(beside).kind == Kind::gap) parts_[beside].kind = Kind::newline;
  }
}

Pattern Pattern::operator+(const Pattern& next) const {
  Pattern joined = *this;
  joined.parts_.insert(joined.parts_.end(), next.parts_.begin(), next.parts_.end());
  return joined;
}

bool Pattern::has(Kind kind) const { return std::ranges::find(parts_, kind, &Part::kind) != parts_.end(); }

const std::string& Pattern::opening_of(Parts parts) {
  static const std::string none;
  const auto first = std::ranges::find(parts, Kind::text, &Part::kind);
  return first == parts.end() ? none : first->text;
}

size_t Pattern::body_at() const {
  return std::ranges::find_if(parts_, [](const Part& part) { return part.kind >= Kind::arguments; }) - parts_.begin();
}

Match match(Pattern::Parts parts, std::string_view text) {
  const Match undecided{text.size() < kLongestMatch ? Result::maybe : Result::no};
  text = text.substr(0, kLongestMatch);
  Match found{Result::yes};
  for (; !parts.empty(); parts = parts.subspan(1)) {
    const Pattern::Part& part = parts[0];
    const std::string_view rest = text.substr(found.size);
    size_t size = part.text.size();
    if (part.kind == Kind::text) {
      if (!rest.starts_with(part.text)) return part.text.starts_with(rest) ? undecided : Match{};
    } else if (part.kind == Kind::gap) {
      size = rest.find_first_not_of(kWhiteSpace);
    } else if (part.kind == Kind::newline) {
      size = rest.empty() ? std::string_view::npos : rest[0] == '\n' ? 1 : 0;
    } else {
      size = rest.find_first_of(word_enders(part.kind, parts.subspan(1)));
      if (size == 0) return {};
      if (part.kind == Kind::is_string) found.is_string = rest.substr(0, size) == "true";
      if (part.kind == Kind::name || part.kind == Kind::key) found.word = rest.substr(0, size);
    }
    if (size == std::string_view::npos) return undecided;
    found.size += size;
  }
  return found;
}

std::string write(Pattern::Parts parts, std::string_view word, bool is_string) {
  std::string text;
  for (const Pattern::Part& part : parts) {
    switch (part.kind) {
      case Kind::name:
      case Kind::key: text += word; break;
      case Kind::id: text += '0'; break;
      case Kind::is_string: text += is_string ? "true" : "false"; break;
      default: text += part.text;
    }
  }
  return text;
}

}  // namespace inferrel::chat

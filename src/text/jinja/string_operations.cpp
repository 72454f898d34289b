#include "text/jinja/string_operations.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace inferrel::jinja {
namespace {

std::string_view separator_of(const Value& separator) {
  if (separator.string().empty()) fail("cannot split at an empty separator");
  return separator.string().view();
}

Values split_at_spaces(const String& text, int64_t limit) {
  const std::string_view view = text.view();
  Values words;
  for (size_t begin = skip_spaces(view, 0); begin < view.size(); --limit) {
    size_t end = limit == 0 ? view.size() : begin;
    while (end < view.size()) {
      const Character character = character_at(view, end);
      if (is_space(character.code_point)) break;
      end += character.size;
    }
    words.emplace_back(text.substr(begin, end - begin));
    begin = skip_spaces(view, end);
  }
  return words;
}

/// string_view::find may compare all of `part` at each place, and not every system has memmem. This is
/// Knuth, Morris and Pratt's search.
size_t find_in_linear_time(std::string_view text, std::string_view part, size_t from) {
  if (part.size() == 1) return text.find(part[0], from);
  std::vector<uint32_t> borders(part.size());  // of each start of `part`: its longest end that is a start too
  const auto extended = [&](uint32_t matched, char next) {
    while (matched > 0 && part[matched] != next) matched = borders[matched - 1];
    return matched + (part[matched] == next ? 1 : 0);
  };
  for (size_t at = 1; at < part.size(); ++at) borders[at] = extended(borders[at - 1], part[at]);
  uint32_t matched = 0;
  for (size_t at = from; at < text.size(); ++at) {
    matched = extended(matched, text[at]);
    if (matched == part.size()) return at + 1 - matched;
  }
  return kNotFound;
}

}  // namespace

size_t find_first(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from;
  if (part.size() > text.size() - from) return kNotFound;
  const size_t offset = find_in_linear_time(text, part, from);
  spend_on_bytes(std::min(offset, text.size()) - from + part.size());
  return offset;
}

size_t find_last(std::string_view text, std::string_view part) {
  for (; text.size() >= part.size(); text.remove_suffix(1)) {
    spend_on_bytes(part.size());
    if (text.ends_with(part)) return text.size() - part.size();
  }
  return kNotFound;
}

String strip(const String& text, const Value& unwanted, Side side) {
  const std::string_view view = text.view();
  const auto is_unwanted = [&](Character character, size_t offset) {
    if (unwanted.is_none()) return is_space(character.code_point);
    return find_first(unwanted.string().view(), view.substr(offset, character.size)) != kNotFound;
  };
  size_t begin = 0;
  size_t end = view.size();
  while (side != Side::right && begin < end) {
    const Character character = character_at(view, begin);
    if (!is_unwanted(character, begin)) break;
    begin += character.size;
  }
  while (side != Side::left && begin < end) {
    const Character character = character_before(view, end);
    if (!is_unwanted(character, end - character.size)) break;
    end -= character.size;
  }
  return text.substr(begin, end - begin);
}

Values split(const String& text, const Value& separator, int64_t limit) {
  limit = std::max<int64_t>(limit, -1);
  if (separator.is_none()) return split_at_spaces(text, limit);
  const std::string_view cut = separator_of(separator);
  Values parts;
  size_t begin = 0;
  for (; limit != 0; --limit) {
    const size_t end = find_first(text.view(), cut, begin);
    if (end == kNotFound) break;
    parts.emplace_back(text.substr(begin, end - begin));
    begin = end + cut.size();
  }
  parts.emplace_back(text.substr(begin));
  return parts;
}

Values split_from_right(const String& text, const Value& separator, int64_t limit) {
  limit = std::max<int64_t>(limit, -1);
  if (separator.is_none()) {
    Values words = split_at_spaces(text, -1);
    if (limit < 0 || std::ssize(words) <= limit) return words;
    // The words before the last `limit` stay together, with the spaces between them.
    words.erase(words.begin(), words.end() - limit - 1);
    const std::string_view last_kept = words.front().string().view();
    words.front() = text.substr(0, last_kept.data() + last_kept.size() - text.view().data());
    return words;
  }
  const std::string_view cut = separator_of(separator);
  Values parts;
  String rest = text;
  for (; limit != 0; --limit) {
    const size_t at = find_last(rest.view(), cut);
    if (at == kNotFound) break;
    parts.emplace_back(rest.substr(at + cut.size()));
    rest = rest.substr(0, at);
  }
  parts.emplace_back(rest);
  std::reverse(parts.begin(), parts.end());
  return parts;
}

Values split_lines(const String& text, bool keep_ends) {
  Values lines;
  size_t begin = 0;
  for (size_t at = 0; at < text.size();) {
    const Character character = character_at(text.view(), at);
    const size_t next = at + (text.view().substr(at).starts_with("\r\n") ? 2 : character.size);
    if (is_line_break(character.code_point)) {
      lines.emplace_back(text.substr(begin, (keep_ends ? next : at) - begin));
      begin = next;
    }
    at = next;
  }
  if (begin < text.size()) lines.emplace_back(text.substr(begin));
  return lines;
}

String join(const List& strings, const String& separator) {
  spend_steps(strings.size());
  String result;
  for (const Value& item : strings) {
    if (&item != strings.begin()) result.append(separator);
    result.append(item.string());
  }
  return result;
}

String replace(const String& text, std::string_view old_text, const String& new_text, int64_t limit) {
  String result;
  size_t copied = 0;
  size_t from = 0;
  for (int64_t count = 0; count != limit; ++count) {
    const size_t at = find_first(text.view(), old_text, from);
    if (at == kNotFound) break;
    result.append(text.substr(copied, at - copied));
    result.append(new_text);
    copied = at + old_text.size();
    if (at == text.size()) break;
    // An empty string is found before each character, and at the end.
    from = old_text.empty() ? at + character_at(text.view(), at).size : copied;
  }
  result.append(text.substr(copied));
  return result;
}

String repeat(const String& text, int64_t times) {
  String result;
  if (times <= 0 || text.empty()) return result;
  for (String power = text; true; power.append(power)) {
    if (times % 2 == 1) result.append(power);
    times /= 2;
    if (times == 0) return result;
  }
}

String pad(const String& text, int64_t width, const String& fill, Side side) {
  const int64_t length = count_characters(text.view());
  if (width <= length) return text;
  const int64_t missing = width - length;
  // Python gives an odd one to the left only when the width is odd.
  const int64_t before = side == Side::both ? missing / 2 + (missing & width & 1) : side == Side::left ? missing : 0;
  String result = repeat(fill, before);
  result.append(text);
  result.append(repeat(fill, missing - before));
  return result;
}

String pad_with_zeros(const String& text, int64_t width) {
  if (width <= 0) return text;
  const int sign_size = text.view().starts_with('-') || text.view().starts_with('+');
  String result = text.substr(0, sign_size);
  result.append(pad(text.substr(sign_size), width - sign_size, String("0"), Side::left));
  return result;
}

String substring(const String& text, size_t first, size_t count) {
  const String rest = text.substr(offset_of_character(text.view(), first));
  return rest.substr(0, offset_of_character(rest.view(), count));
}

String to_lower(const String& text) { return map_characters(text, lower_case_of); }

String to_upper(const String& text) { return map_characters(text, upper_case_of); }

String capitalize(const String& text) {
  return map_characters(text, [first = true](int32_t code_point) mutable {
    return std::exchange(first, false) ? title_case_of(code_point) : lower_case_of(code_point);
  });
}

}  // namespace inferrel::jinja

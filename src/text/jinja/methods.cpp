#include "text/jinja/methods.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/formatting.h"
#include "text/jinja/string_operations.h"

namespace inferrel::jinja {
namespace {

/// The part of a string that the optional arguments `start` and `end` select.
String searched_part(const Value& self, const Arguments& arguments) {
  if (arguments.positional.size() < 2) return self.string();
  return get_slice(self, arguments.optional(1, "start"), arguments.optional(2, "end"), None{}).string();
}

template <Side kSide>
Value has_affix(const Value& self, const Arguments& arguments) {
  const String text = searched_part(self, arguments);
  const auto matches = [&](const Value& affix) {
    const std::string_view part = affix.string().view();
    spend_on_bytes(part.size());
    return kSide == Side::left ? text.view().starts_with(part) : text.view().ends_with(part);
  };
  const Value& affixes = arguments.required(0, "affix");
  return affixes.is_list() ? std::any_of(affixes.list().begin(), affixes.list().end(), matches) : matches(affixes);
}

template <Side kSide>
Value remove_affix(const Value& self, const Arguments& arguments) {
  const size_t size = arguments.required(0, "affix").string().size();
  if (!has_affix<kSide>(self, arguments).is_true()) return self;
  return self.string().substr(kSide == Side::left ? size : 0, self.string().size() - size);
}

size_t find_from(Side side, const String& text, const String& part) {
  return side == Side::left ? find_first(text.view(), part.view()) : find_last(text.view(), part.view());
}

template <Side kSide>
Value find(const Value& self, const Arguments& arguments) {
  const String text = searched_part(self, arguments);
  const size_t offset = find_from(kSide, text, arguments.required(0, "sub").string());
  if (offset == kNotFound) return -1;
  const std::string_view whole = self.string().view();
  return count_characters(whole.substr(0, text.view().data() - whole.data() + offset));
}

template <Side kSide>
Value index(const Value& self, const Arguments& arguments) {
  Value position = find<kSide>(self, arguments);
  if (position.integer() < 0) fail("index() did not find the text");
  return position;
}

template <Side kSide>
Value partition(const Value& self, const Arguments& arguments) {
  const String& text = self.string();
  const String& separator = arguments.required(0, "sep").string();
  const size_t found = find_from(kSide, text, separator);
  const size_t begin = found != kNotFound ? found : kSide == Side::left ? text.size() : 0;
  const size_t size = found != kNotFound ? separator.size() : 0;
  return List({text.substr(0, begin), text.substr(begin, size), text.substr(begin + size)}, List::Kind::tuple);
}

Value count_occurrences(const Value& self, const Arguments& arguments) {
  const String text = searched_part(self, arguments);
  const Value& part = arguments.required(0, "sub");
  return part.string().empty() ? count_characters(text.view()) + 1 : split(text, part, -1).size() - 1;
}

template <Side kSide>
Value strip_side(const Value& self, const Arguments& arguments) {
  return strip(self.string(), arguments.optional(0, "chars"), kSide);
}

template <Side kSide>
Value pad_side(const Value& self, const Arguments& arguments) {
  const Value fill = arguments.optional(1, "fillchar", String(" "));
  return pad(self.string(), arguments.required(0, "width").integer(), fill.string(), kSide);
}

template <Values (*kSplit)(const String&, const Value&, int64_t)>
Value split_with(const Value& self, const Arguments& arguments) {
  return List(kSplit(self.string(), arguments.optional(0, "sep"), arguments.optional(1, "maxsplit", -1).integer()));
}

Value replace_text(const Value& self, const Arguments& arguments) {
  return replace(self.string(), arguments.required(0, "old").string().view(), arguments.required(1, "new").string(),
                 arguments.optional(2, "count", -1).integer());
}

Value title(const Value& self, const Arguments&) {
  return map_characters(self.string(), [in_word = false](int32_t code_point) mutable {
    const bool continues_word = std::exchange(in_word, is_lower(code_point) || is_upper(code_point));
    return continues_word ? lower_case_of(code_point) : title_case_of(code_point);
  });
}

size_t count_in_class(const Value& text, bool (*is_in_class)(int32_t)) {
  size_t count = 0;
  for (const Value& item : text.items()) count += is_in_class(character_at(item.string().view(), 0).code_point);
  return count;
}

template <bool (*kIsInClass)(int32_t)>
Value is_all(const Value& self, const Arguments&) {
  return self.is_true() && count_in_class(self, kIsInClass) == self.length();
}

template <bool (*kIsWanted)(int32_t), bool (*kIsOther)(int32_t)>
Value has_one_case(const Value& self, const Arguments&) {
  return count_in_class(self, kIsWanted) > 0 && count_in_class(self, kIsOther) == 0;
}

constexpr NamedBuiltin kStringMethods[] = {
    {"capitalize", [](const Value& self, const Arguments&) -> Value { return capitalize(self.string()); }},
    {"center", pad_side<Side::both>},
    {"count", count_occurrences},
    {"endswith", has_affix<Side::right>},
    {"find", find<Side::left>},
    {"format",
     [](const Value& self, const Arguments& arguments) -> Value {
       return format_with_braces(self.string(), arguments);
     }},
    {"index", index<Side::left>},
    {"isalnum", is_all<is_letter_or_number>},
    {"isalpha", is_all<is_letter>},
    {"isdecimal", is_all<is_digit>},
    {"isdigit", is_all<is_digit>},
    {"islower", has_one_case<is_lower, is_upper>},
    {"isspace", is_all<is_space>},
    {"isupper", has_one_case<is_upper, is_lower>},
    {"join",
     [](const Value& self, const Arguments& arguments) -> Value {
       return join(arguments.required(0, "iterable").items(), self.string());
     }},
    {"ljust", pad_side<Side::right>},
    {"lower", [](const Value& self, const Arguments&) -> Value { return to_lower(self.string()); }},
    {"lstrip", strip_side<Side::left>},
    {"partition", partition<Side::left>},
    {"removeprefix", remove_affix<Side::left>},
    {"removesuffix", remove_affix<Side::right>},
    {"replace", replace_text},
    {"rfind", find<Side::right>},
    {"rindex", index<Side::right>},
    {"rjust", pad_side<Side::left>},
    {"rpartition", partition<Side::right>},
    {"rsplit", split_with<split_from_right>},
    {"rstrip", strip_side<Side::right>},
    {"split", split_with<split>},
    {"splitlines",
     [](const Value& self, const Arguments& arguments) -> Value {
       return List(split_lines(self.string(), arguments.flag(0, "keepends")));
     }},
    {"startswith", has_affix<Side::left>},
    {"strip", strip_side<Side::both>},
    {"title", title},
    {"upper", [](const Value& self, const Arguments&) -> Value { return to_upper(self.string()); }},
    {"zfill",
     [](const Value& self, const Arguments& arguments) -> Value {
       return pad_with_zeros(self.string(), arguments.required(0, "width").integer());
     }},
};

Value copy(const Value& self, const Arguments&) { return self; }

Value count_items(const Value& self, const Arguments& arguments) {
  const Value& wanted = arguments.required(0, "value");
  size_t count = 0;
  for (const Value& item : self.list()) count += equal(item, wanted);
  return count;
}

Value index_of_item(const Value& self, const Arguments& arguments) {
  const Value& wanted = arguments.required(0, "value");
  for (size_t i = 0; i < self.list().size(); ++i) {
    if (equal(self.list()[i], wanted)) return i;
  }
  fail("index() did not find the item");
}

constexpr NamedBuiltin kListMethods[] = {{"copy", copy}, {"count", count_items}, {"index", index_of_item}};

Value get(const Value& self, const Arguments& arguments) {
  const Value* value = self.dict().find(arguments.required(0, "key"));
  return value ? *value : arguments.optional(1, "default");
}

Value items(const Value& self, const Arguments&) { return List(pairs_of(self.dict()), List::Kind::dict_view); }

Value keys(const Value& self, const Arguments&) { return self.items().as(List::Kind::dict_view); }

Value values(const Value& self, const Arguments&) {
  Values result;
  for (const Entry& entry : self.dict()) result.push_back(entry.value);
  return List(std::move(result), List::Kind::dict_view);
}

constexpr NamedBuiltin kDictMethods[] = {
    {"copy", copy}, {"get", get}, {"items", items}, {"keys", keys}, {"values", values},
};

}  // namespace

Builtin find_method(const Value& subject, std::string_view name) {
  if (subject.is_dict()) return find_builtin(kDictMethods, name);
  if (subject.is_string()) return find_builtin(kStringMethods, name);
  return subject.is_list() ? find_builtin(kListMethods, name) : nullptr;
}

}  // namespace inferrel::jinja

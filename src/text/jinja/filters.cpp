#include "text/jinja/filters.h"

#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/string_operations.h"
#include "text/jinja/tests.h"

namespace inferrel::jinja {
namespace {

// Text.

template <String (*kTransform)(const String&)>
Value transform_text(const Value& subject, const Arguments&) {
  return kTransform(to_text(subject));
}

Value trim(const Value& subject, const Arguments& arguments) {
  return strip(to_text(subject), arguments.optional(0, "chars"), Side::both);
}

Value center(const Value& subject, const Arguments& arguments) {
  return pad(to_text(subject), arguments.optional(0, "width", 80).integer(), String(" "), Side::both);
}

/// Unlike Python's method, this takes only spaces, hyphens and opening brackets to begin a word.
String title(const String& text) {
  return map_characters(text, [in_word = false](int32_t code_point) mutable {
    const bool separates = is_space(code_point) || std::u32string_view(U"-({[<").find(code_point) != kNotFound;
    return std::exchange(in_word, !separates) ? lower_case_of(code_point) : upper_case_of(code_point);
  });
}

Value replace_text(const Value& subject, const Arguments& arguments) {
  const Value limit = arguments.optional(2, "count");
  return replace(to_text(subject), to_text(arguments.required(0, "old")).view(), to_text(arguments.required(1, "new")),
                 limit.is_none() ? -1 : limit.integer());
}

Value format(const Value& subject, const Arguments& arguments) {
  if (arguments.keywords.empty()) {
    return format_with_percent(to_text(subject), List(arguments.positional, List::Kind::tuple));
  }
  return format_with_percent(to_text(subject), arguments.after(0).keywords);
}

/// A string as it is, or a number of spaces.
String indentation_of(const Value& width) {
  return width.is_string() ? width.string() : repeat(String(" "), width.integer());
}

Value indent(const Value& subject, const Arguments& arguments) {
  const String indentation = indentation_of(arguments.optional(0, "width", 4));
  const bool indent_first = arguments.flag(1, "first");
  const bool indent_blank = arguments.flag(2, "blank");
  String text = subject.string();
  text.append("\n");  // Keeps a last empty line.
  const Values lines = split_lines(text, false);
  String result;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.append("\n");
    if (i == 0 ? indent_first : indent_blank || lines[i].is_true()) result.append(indentation);
    result.append(lines[i].string());
  }
  return result;
}

Value truncate(const Value& subject, const Arguments& arguments) {
  const Value length = arguments.optional(0, "length", 255);
  const Value ending = arguments.optional(2, "end", String("..."));
  const Value leeway = arguments.optional(3, "leeway");
  if (less(length, ending.length())) fail("truncate() was given a length shorter than its ending");
  if (!less(add(length, leeway.is_none() ? 5 : leeway), subject.length())) return subject;
  String kept = substring(subject.string(), 0, length.integer() - ending.length());
  if (!arguments.flag(1, "killwords")) kept = kept.substr(0, find_last(kept.view(), " "));
  return add(kept, ending);
}

Value count_words(const Value& subject, const Arguments&) {
  int64_t count = 0;
  bool in_word = false;
  for (const Value& item : Value(to_text(subject)).items()) {
    const int32_t code_point = character_at(item.string().view(), 0).code_point;
    const bool was_in_word = std::exchange(in_word, code_point == '_' || is_letter_or_number(code_point));
    count += in_word && !was_in_word;
  }
  return count;
}

/// transformers replaces Jinja2's filter with `json.dumps`, which leaves HTML and the order of keys alone.
Value dump_json(const Value& subject, const Arguments& arguments) {
  JsonStyle style{.ascii_only = arguments.flag(0, "ensure_ascii"), .sort_keys = arguments.flag(3, "sort_keys")};
  if (const Value width = arguments.optional(1, "indent"); !width.is_none()) {
    style.indent = indentation_of(width);
    style.item_separator = String(",");
  }
  if (const Value separators = arguments.optional(2, "separators"); !separators.is_none()) {
    style.item_separator = get_item(separators, 0).string();
    style.key_separator = get_item(separators, 1).string();
  }
  return to_json(subject, style);
}

// Numbers.

/// The number that all of a string spells, apart from spaces around it. `base` is for integers.
template <class Number, class... Base>
std::optional<Number> parse_number(const String& text, Base... base) {
  std::string_view digits = strip(text, None{}, Side::both).view();
  if (digits.starts_with('+')) digits.remove_prefix(1);
  spend_steps(digits.size());
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

std::optional<double> as_float(const Value& value) {
  if (value.is_string()) return parse_number<double>(value.string());
  return value.is_number() || value.is_undefined() ? std::optional(value.number()) : std::nullopt;
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const std::optional<double> number = as_float(subject);
  return number ? *number : arguments.optional(0, "default", 0.0);
}

String without_base_prefix(const String& text, int64_t base) {
  const char letter = base == 16 ? 'x' : base == 8 ? 'o' : 'b';
  const bool prefixed = base != 10 && text.size() > 2 && text.view()[0] == '0' &&
                        std::tolower(static_cast<unsigned char>(text.view()[1])) == letter;
  return text.substr(prefixed ? 2 : 0);
}

Value to_integer(const Value& subject, const Arguments& arguments) {
  if (subject.is_integer()) return subject.integer();
  const int64_t base = arguments.optional(1, "base", 10).integer();
  if (subject.is_string() && base >= 2 && base <= 36) {
    const auto integer = parse_number<int64_t>(without_base_prefix(subject.string(), base), static_cast<int>(base));
    if (integer) return *integer;
  }
  const std::optional<double> number = as_float(subject);
  return number && std::isfinite(*number) ? truncate_to_integer(*number) : arguments.optional(0, "default", 0);
}

Value absolute(const Value& subject, const Arguments&) {
  return std::signbit(subject.number()) ? negate(subject) : add(subject, 0);
}

Value round_number(const Value& subject, const Arguments& arguments) {
  const int64_t digits = arguments.optional(0, "precision", 0).integer();
  const Value method = arguments.optional(1, "method", String("common"));
  const std::string_view rule = method.string().view();
  const double number = subject.number();
  const double scale = std::pow(10.0, digits);
  if (rule == "ceil") return std::ceil(number * scale) / scale;
  if (rule == "floor") return std::floor(number * scale) / scale;
  if (rule != "common") fail("round() has no method '{}'", rule);
  if (digits < 0) {
    const double rounded = std::nearbyint(number / std::pow(10.0, -static_cast<double>(digits))) / scale;
    return subject.is_integer() ? Value(truncate_to_integer(std::round(rounded))) : Value(rounded);
  }
  if (subject.is_integer() || !std::isfinite(scale)) return subject;
  // Python rounds the exact decimal expansion, as printing does.
  return parse_number<double>(String(str("{:.{}f}", number, digits))).value_or(number);
}

// Sequences.

/// Follows an `attribute` argument, such as "function.name", into an item. None gives the item itself.
Value follow(Value item, const Value& path) {
  spend_steps();
  if (!path.is_string()) return path.is_none() ? item : get_item(item, path);
  for (const Value& part : split(path.string(), String("."), -1)) {
    const std::optional<int64_t> index = parse_number<int64_t>(part.string());
    item = get_item(item, index ? Value(*index) : part);
  }
  return item;
}

/// What the items are compared by.
List keys_of(const List& items, const Value& path, bool case_sensitive) {
  Values keys;
  for (const Value& item : items) {
    const Value key = follow(item, path);
    keys.push_back(key.is_string() && !case_sensitive ? to_lower(key.string()) : key);
  }
  return List(std::move(keys));
}

Value sort(const Value& subject, const Arguments& arguments) {
  const Value attribute = arguments.optional(2, "attribute");
  const Values paths = attribute.is_string() ? split(attribute.string(), String(","), -1) : Values{attribute};
  List items = subject.items();
  for (auto path = paths.rbegin(); path != paths.rend(); ++path) {
    items = sorted(items, keys_of(items, *path, arguments.flag(1, "case_sensitive")), arguments.flag(0, "reverse"));
  }
  return items;
}

Value sort_dict(const Value& subject, const Arguments& arguments) {
  const List pairs(pairs_of(subject.dict()));
  const int part = equal(arguments.optional(1, "by"), String("value")) ? 1 : 0;
  return sorted(pairs, keys_of(pairs, part, arguments.flag(0, "case_sensitive")), arguments.flag(2, "reverse"));
}

template <bool kLargest>
Value extreme(const Value& subject, const Arguments& arguments) {
  const List items = subject.items();
  const List keys = keys_of(items, arguments.optional(1, "attribute"), arguments.flag(0, "case_sensitive"));
  size_t best = 0;
  for (size_t i = 1; i < keys.size(); ++i) {
    if (kLargest ? less(keys[best], keys[i]) : less(keys[i], keys[best])) best = i;
  }
  return items.empty() ? Value() : items[best];
}

Value unique(const Value& subject, const Arguments& arguments) {
  const List items = subject.items();
  const List keys = keys_of(items, arguments.optional(1, "attribute"), arguments.flag(0, "case_sensitive"));
  Dict seen;
  Values kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (seen.find(keys[i])) continue;
    seen.set(keys[i], true);
    kept.push_back(items[i]);
  }
  return List(std::move(kept), List::Kind::generator);
}

Value sum(const Value& subject, const Arguments& arguments) {
  const Value path = arguments.optional(0, "attribute");
  Value total = arguments.optional(1, "start", 0);
  for (const Value& item : subject.items()) total = add(total, follow(item, path));
  return total;
}

Value join_items(const Value& subject, const Arguments& arguments) {
  const Value path = arguments.optional(1, "attribute");
  Values texts;
  for (const Value& item : subject.items()) texts.emplace_back(to_text(follow(item, path)));
  return join(List(std::move(texts)), to_text(arguments.optional(0, "d", String())));
}

template <int kIndex>
Value item_at(const Value& subject, const Arguments&) {
  return get_item(subject.is_string() ? subject : subject.items().as(List::Kind::list), kIndex);
}

Value reverse(const Value& subject, const Arguments&) {
  if (subject.is_string()) return get_slice(subject, None{}, None{}, -1);
  const List items = subject.items();
  const Value reversed = get_slice(items.as(List::Kind::list), None{}, None{}, -1);
  // Python can walk a sequence backwards, but must first make a list of a generator.
  return items.kind() == List::Kind::generator ? reversed : reversed.list().as(List::Kind::generator);
}

Value batch(const Value& subject, const Arguments& arguments) {
  const int64_t size = arguments.required(0, "linecount").integer();
  const Value filler = arguments.optional(1, "fill_with");
  if (size < 1) fail("batch() needs a size of at least 1");
  const List items = subject.items().as(List::Kind::list);
  Values batches;
  for (size_t first = 0; first < items.size(); first += size) {
    const int64_t count = std::min<int64_t>(size, items.size() - first);
    const List row = items.sublist(first, count);
    batches.push_back(filler.is_none() ? row : add(row, multiply(List(Values{filler}), size - count)));
  }
  return List(std::move(batches), List::Kind::generator);
}

Value pairs(const Value& subject, const Arguments&) {
  return List(subject.is_undefined() ? Values() : pairs_of(subject.dict()), List::Kind::generator);
}

/// `map` and `select` take anything false, even none, as empty.
List items_if_true(const Value& subject) { return subject.is_true() ? subject.items() : List(); }

Builtin require(Builtin (*find)(std::string_view), std::string_view what, const Value& name) {
  check_stack();  // `map` can be told to call itself.
  if (const Builtin function = find(name.string().view())) return function;
  fail("there is no {} named '{}'", what, name.string().view());
}

Value map(const Value& subject, const Arguments& arguments) {
  Values results;
  if (arguments.positional.empty()) {
    const Value& path = arguments.required(0, "attribute");
    const Value fallback = arguments.optional(1, "default");
    for (const Value& item : items_if_true(subject)) {
      const Value found = follow(item, path);
      results.push_back(found.is_undefined() && !fallback.is_none() ? fallback : found);
    }
  } else {
    const Builtin filter = require(find_filter, "filter", arguments.positional[0]);
    const Arguments rest = arguments.after(1);
    for (const Value& item : items_if_true(subject)) results.push_back(filter(item, rest));
  }
  return List(std::move(results), List::Kind::generator);
}

template <bool kKeepIf, bool kByAttribute>
Value select(const Value& subject, const Arguments& arguments) {
  const Value path = kByAttribute ? arguments.required(0, "attribute") : None{};
  const size_t name_position = kByAttribute ? 1 : 0;
  const bool has_test = name_position < arguments.positional.size();
  const Builtin test = has_test ? require(find_test, "test", arguments.positional[name_position]) : nullptr;
  const Arguments rest = arguments.after(name_position + 1);
  Values kept;
  for (const Value& item : items_if_true(subject)) {
    const Value key = follow(item, path);
    if ((test ? test(key, rest) : key).is_true() == kKeepIf) kept.push_back(item);
  }
  return List(std::move(kept), List::Kind::generator);
}

// Any value.

Value with_default(const Value& subject, const Arguments& arguments) {
  const bool missing = arguments.flag(1, "boolean") ? !subject.is_true() : subject.is_undefined();
  return missing ? arguments.optional(0, "default_value", String()) : subject;
}

Value length(const Value& subject, const Arguments&) { return subject.length(); }

/// Unlike `subject.name`, this never gives an item of a dict.
Value attribute_only(const Value& subject, const Arguments& arguments) {
  const String& name = arguments.required(0, "name").string();
  Value found = get_attribute(subject, name);
  return subject.is_dict() && !found.is_object() ? Undefined{name} : std::move(found);
}

constexpr NamedBuiltin kFilters[] = {
    {"abs", absolute},
    {"attr", attribute_only},
    {"batch", batch},
    {"capitalize", transform_text<capitalize>},
    {"center", center},
    {"count", length},
    {"d", with_default},
    {"default", with_default},
    {"dictsort", sort_dict},
    {"e", transform_text<escape_html>},
    {"escape", transform_text<escape_html>},
    {"first", item_at<0>},
    {"float", to_float},
    {"format", format},
    {"indent", indent},
    {"int", to_integer},
    {"items", pairs},
    {"join", join_items},
    {"last", item_at<-1>},
    {"length", length},
    {"list", [](const Value& subject, const Arguments&) -> Value { return subject.items().as(List::Kind::list); }},
    {"lower", transform_text<to_lower>},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"replace", replace_text},
    {"reverse", reverse},
    {"round", round_number},
    {"safe", [](const Value& subject, const Arguments&) -> Value { return to_text(subject).as_markup(true); }},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"string", [](const Value& subject, const Arguments&) -> Value { return to_text(subject); }},
    {"sum", sum},
    {"title", transform_text<title>},
    {"tojson", dump_json},
    {"trim", trim},
    {"truncate", truncate},
    {"unique", unique},
    {"upper", transform_text<to_upper>},
    {"wordcount", count_words},
};

}  // namespace

Builtin find_filter(std::string_view name) { return find_builtin(kFilters, name); }

}  // namespace inferrel::jinja

#include "text/grammar/scalar_rules.h"

#include <cmath>

#include "base/error.h"
#include "text/grammar/matcher.h"
#include "text/jinja/unicode.h"

namespace inferrel::grammar {
namespace {

using Json = OrderedJson;

/// Doubles hold every whole number up to here.
constexpr double kLargestBound = 9007199254740992.0;
/// More than any context holds, so a count above it binds nothing.
constexpr int64_t kLargestCount = 100'000'000;

/// Each allows a part of what its format does. Other formats are mere annotations, as JSON Schema has it.
std::string format_expression(const std::string& format) {
  std::string date =
      R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|)"
      R"(([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29))";
  std::string time = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string host = R"([a-zA-Z0-9]+(-[a-zA-Z0-9]+)*(\.[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*))";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  if (format == "date") return date;
  if (format == "time") return time;
  if (format == "date-time") return date + "T" + time;
  if (format == "uuid") return R"([\da-fA-F]{8}(-[\da-fA-F]{4}){3}-[\da-fA-F]{12})";
  if (format == "ipv4") return octet + R"((\.)" + octet + "){3}";
  if (format == "ipv6")
    return R"([\da-f]{1,4}(:[\da-f]{1,4}){7}|([\da-f]{1,4}(:[\da-f]{1,4}){0,3})?::([\da-f]{1,4}(:[\da-f]{1,4}){0,2})?)";
  if (format == "duration") {
    const std::string hours = R"(T(\d{1,6}H(\d{1,6}M(\d{1,6}S)?)?|\d{1,6}M(\d{1,6}S)?|\d{1,6}S))";
    return R"(P((\d{1,4}Y(\d{1,4}M(\d{1,6}D)?)?|\d{1,4}M(\d{1,6}D)?|\d{1,6}D)()" + hours + ")?|" + hours +
           R"(|\d{1,4}W))";
  }
  if (format == "uri") {
    // The counts keep it within the 2,083 characters that Pydantic states for an address.
    const std::string character = R"(([\w.~!$&'()*+,;=:@/?-]|%[\da-fA-F]{2}))";
    return R"(([a-z][a-z\d+]{1,19}://|(mailto|urn|tel|data):))" + character + "{1,500}(#" + character + "{0,150})?";
  }
  if (format == "hostname") return host + "*";
  if (format == "email") return R"([\w+-]+(\.[\w+-]+)*@)" + host + "+";
  return "";
}

struct Bound {
  std::optional<double> value;
  bool exclusive = false;
};

/// The tighter of a bound and its exclusive twin. `sign` is 1 for the lower and -1 for the upper.
Bound bound_of(const Json& number, const char* inclusive, const char* exclusive, double sign) {
  Bound bound;
  if (number.contains(inclusive)) bound.value = number[inclusive].get<double>();
  if (number.contains(exclusive)) {
    const double value = number[exclusive];
    if (!bound.value || sign * value >= sign * *bound.value) bound = {value, true};
  }
  return bound;
}

Bound lower_of(const Json& number) { return bound_of(number, "minimum", "exclusiveMinimum", 1); }
Bound upper_of(const Json& number) { return bound_of(number, "maximum", "exclusiveMaximum", -1); }

bool is_below(const Bound& low, const Bound& high) {
  if (!low.value || !high.value) return true;
  return low.exclusive || high.exclusive ? *low.value < *high.value : *low.value <= *high.value;
}

}  // namespace

int64_t count_of(const Json& type, const char* keyword, int64_t otherwise) {
  if (!type.contains(keyword)) return otherwise;
  if (type[keyword] < kLargestCount) return type[keyword].get<int64_t>();
  return otherwise == kUnbounded ? kUnbounded : kLargestCount;
}

std::optional<Regex> string_texts(const Schema& schema, const Json& string) {
  const int64_t shortest = count_of(string, "minLength", 0);
  const int64_t longest = count_of(string, "maxLength", kUnbounded);
  if (longest != kUnbounded && shortest > longest) {
    schema.cannot_enforce("minLength", "it is above maxLength");
    return std::nullopt;
  }
  if (string.contains("pattern")) {
    std::optional<Regex> texts;
    try {
      texts = Regex::parse(string["pattern"].get<std::string>(), false);
    } catch (const Error& error) {
      schema.cannot_enforce("pattern", error.what());
    }
    if (texts && !texts->limit_length(shortest, longest)) {
      schema.cannot_enforce(longest == kUnbounded ? "minLength" : "maxLength",
                            "the pattern beside it is too intricate");
    }
    if (texts) return texts;
  }
  if (const std::string format = format_expression(string.value("format", "")); !format.empty()) {
    if (Regex texts = Regex::parse(format, true); texts.limit_length(shortest, longest)) return texts;
  }
  if (shortest == 0 && longest == kUnbounded) return std::nullopt;
  return Regex::one_of(CharacterSet::all()).repeated(shortest, longest);
}

std::optional<std::string> number_rule(GbnfWriter& writer, const Schema& schema, const Json& number) {
  const double step = number.value("multipleOf", 0.0);
  if (step != 0 && step != 1) schema.cannot_enforce("multipleOf");
  const bool whole = number["type"] == "integer" || step == 1;
  Bound lower = lower_of(number);
  Bound upper = upper_of(number);
  if (!lower.value && !upper.value) {
    const std::string integer = R"(-?(0|[1-9]\d{0,18}))";
    return writer.regex(whole ? integer : integer + R"((\.\d{1,20})?([eE][+-]?\d{1,2})?)");
  }

  // An open end is closed too, so that a model cannot get lost in digits.
  if (lower.value.value_or(-kLargestBound) <= -kLargestBound) lower = {-kLargestBound, true};
  if (upper.value.value_or(kLargestBound) >= kLargestBound) upper = {kLargestBound, true};
  if (!is_below(lower, upper)) return std::nullopt;
  const double low = lower.value.value_or(0);
  const double high = upper.value.value_or(0);
  const double scale = whole ? 1 : 1e6;
  const double least = lower.exclusive ? std::floor(low * scale) + 1 : std::ceil(low * scale);
  const double most = upper.exclusive ? std::ceil(high * scale) - 1 : std::floor(high * scale);
  if (least > most) return std::nullopt;
  const std::string expression = whole ? integer_regex(static_cast<int64_t>(least), static_cast<int64_t>(most))
                                       : number_regex(low, high, lower.exclusive, upper.exclusive);
  return writer.regex(expression);
}

bool fits(const Schema& schema, const Json& type, const Json& value) {
  if (value.is_number()) {
    if (type.contains("multipleOf")) schema.cannot_enforce("multipleOf");
    const Bound own{value.get<double>()};
    return is_below(lower_of(type), own) && is_below(own, upper_of(type));
  }
  if (value.is_string()) {
    if (type.contains("pattern")) schema.cannot_enforce("pattern", "it stands beside enum or const");
    const auto length = static_cast<int64_t>(jinja::count_characters(value.get_ref<const std::string&>()));
    return count_of(type, "minLength", 0) <= length && length <= count_of(type, "maxLength", length);
  }
  if (value.is_structured() && type.size() > 2) schema.cannot_enforce("enum", "it stands beside other keywords");
  return true;
}

std::string escaped_character(const CharacterSet& characters, char quote) {
  const CharacterSet special({{0, 0x1F}, {quote, quote}, {'\\', '\\'}});
  const CharacterSet plain = characters.without(special);
  if (plain == characters) return plain.text();
  std::string options = plain.ranges().empty() ? "" : "|" + plain.text();
  if (characters == CharacterSet::all()) {
    // Halves of a surrogate pair come only together.
    options += str(R"(|\\[\\/bfnrt{0}]|\\u([0-9a-cefA-CEF]{1}|[dD][0-7]|[dD][89abAB]{1}{1}\\u[dD][c-fC-F]){1}{1})",
                   quote, "[0-9a-fA-F]");
  } else {
    // Rare control characters are left out where there are others, since each adds to the expression.
    const std::string common = str("\n\r\t\\{}", quote);
    const CharacterSet escaped = characters.without(plain);
    for (const auto& [first, last] : escaped.ranges()) {
      for (char code = static_cast<char>(first); code <= static_cast<char>(last); ++code) {
        if (!options.empty() && common.find(code) == std::string::npos) continue;
        std::string escape = code == '\'' ? "\\" : "";
        append_escaped(escape, {&code, 1});
        options += "|" + Regex::exactly(escape).text();
      }
    }
  }
  return "(" + options.substr(1) + ")";
}

}  // namespace inferrel::grammar

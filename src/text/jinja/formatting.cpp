#include "text/jinja/formatting.h"

#include <charconv>
#include <optional>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/string_operations.h"

namespace inferrel::jinja {
namespace {

/// Keeps the work for one number small. No double has more significant digits.
constexpr int kMaxPrecision = 800;

/// How to print one value: what the two pattern languages have in common.
struct Style {
  String fill{" "};
  char align = 0;  ///< '<', '>', '^', or 0 for the type's default.
  char sign = '-';
  bool alternate = false;
  bool zeros = false;
  int width = 0;
  std::optional<int> precision{};
  char type = 0;
};

/// Reads a pattern from left to right.
class Reader {
 public:
  explicit Reader(String text) : rest_(std::move(text)) {}

  bool at_end() const { return rest_.empty(); }

  String take(size_t count) {
    String taken = rest_.substr(0, count);
    rest_ = rest_.substr(taken.size());
    spend_steps(1 + taken.size());
    return taken;
  }

  /// Everything before the next of these characters.
  String take_until(std::string_view stops) { return take(rest_.view().find_first_of(stops)); }

  /// The next character if it is one of these, else 0.
  char take_one_of(std::string_view characters) {
    return !at_end() && characters.find(rest_.view()[0]) != kNotFound ? take(1).view()[0] : '\0';
  }

  std::optional<int> take_integer() {
    const std::string_view digits = rest_.view().substr(0, rest_.view().find_first_not_of("0123456789"));
    if (digits.empty()) return std::nullopt;
    int value = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc()) {
      fail("a number in a format is too large");
    }
    take(digits.size());
    return value;
  }

  void take_width_and_precision(Style& style) {
    style.width = take_integer().value_or(0);
    if (take_one_of(".")) style.precision = take_integer().value_or(0);
  }

 private:
  String rest_;
};

bool is_integer_type(char type) { return std::string_view("dxXob").find(type) != kNotFound; }

String format_number(const Value& value, const Style& style) {
  const int precision = style.precision.value_or(6);
  if (precision > kMaxPrecision) fail("a format asks for more than {} digits", kMaxPrecision);
  spend_steps(precision);
  const std::string flags = str("{}{}", style.sign, style.alternate ? "#" : "");
  if (is_integer_type(style.type) || (style.type == 0 && value.is_integer())) {
    return String(str(fmt::runtime(str("{{:{}{}}}", flags, style.type ? style.type : 'd')), value.integer()));
  }
  if (style.type == 0 && !style.precision) return to_text(value);
  const char type = style.type ? style.type : 'g';
  return String(str(fmt::runtime(str("{{:{}.{}{}}}", flags, precision, type)), value.number()));
}

String format_value(const Value& value, const Style& style) {
  const bool numeric = style.type != 's' && (style.type != 0 || (value.is_number() && !value.is_bool()));
  String text = numeric ? format_number(value, style) : to_text(value);
  if (!numeric && style.precision) text = substring(text, 0, *style.precision);
  if (numeric && style.zeros && style.align == 0) return pad_with_zeros(text, style.width);
  const char align = style.align ? style.align : numeric ? '>' : '<';
  if (align != '^') return pad(text, style.width, style.fill, align == '>' ? Side::left : Side::right);
  // Unlike `center`, a format always gives an odd fill character to the right.
  const int64_t half_padded = (style.width + static_cast<int64_t>(count_characters(text.view()))) / 2;
  return pad(pad(text, half_padded, style.fill, Side::left), style.width, style.fill, Side::right);
}

Style parse_brace_style(const String& text) {
  Style style;
  Reader reader(text);
  const size_t fill_size = offset_of_character(text.view(), 1);
  if (text.view().find_first_of("<>^", fill_size) == fill_size) style.fill = reader.take(fill_size);
  style.align = reader.take_one_of("<>^");
  if (const char sign = reader.take_one_of("+- ")) style.sign = sign;
  style.alternate = reader.take_one_of("#");
  style.zeros = reader.take_one_of("0");
  if (style.zeros && style.fill.view() == " ") style.fill = String("0");
  reader.take_width_and_precision(style);
  style.type = reader.take_one_of("sdxXobeEfFgG");
  if (!reader.at_end()) fail("the format '{}' is not supported", text.view());
  return style;
}

/// The value that a field such as `0`, `name.attribute` or `[key]` names.
Value take_field(Reader& reader, const Arguments& arguments, size_t& next_position) {
  const auto take_key = [&](std::string_view stops) -> Value {
    if (const std::optional<int> index = reader.take_integer()) return *index;
    return reader.take_until(stops);
  };
  const Value name = take_key(".[!:}");
  Value value = name.is_integer()       ? arguments.required(name.integer(), "{}")
                : name.string().empty() ? arguments.required(next_position++, "{}")
                                        : arguments.required(kNotFound, name.string().view());
  while (const char access = reader.take_one_of(".[")) {
    value = access == '.' ? get_attribute(value, reader.take_until(".[!:}")) : get_item(value, take_key("]"));
    reader.take_one_of("]");
  }
  return value;
}

Style take_percent_style(Reader& reader) {
  Style style;
  while (const char flag = reader.take_one_of("-+ #0")) {
    if (flag == '-') style.align = '<';
    if (flag == '+' || flag == ' ') style.sign = flag;
    style.alternate |= flag == '#';
    style.zeros |= flag == '0';
  }
  reader.take_width_and_precision(style);
  style.type = reader.take_one_of("srdixXoeEfFgG");
  if (style.type == 0) fail("a '%' in a format is not followed by a supported type");
  return style;
}

String format_percent_field(Value value, Style style) {
  if (style.type == 'd' || style.type == 'i') {
    style.type = 'd';
    if (value.is_float()) value = truncate_to_integer(value.number());
  } else if (style.type == 's' || style.type == 'r') {
    if (style.type == 'r') value = to_repr(value);
    style.type = 's';
    if (style.align == 0) style.align = '>';
  }
  return format_value(value, style);
}

}  // namespace

String format_with_braces(const String& pattern, const Arguments& arguments) {
  String out;
  size_t next_position = 0;
  for (Reader reader(pattern); out.append(reader.take_until("{}")), !reader.at_end();) {
    const String brace = reader.take(1);
    if (reader.take_one_of(brace.view())) {
      out.append(brace);
      continue;
    }
    if (brace.view() == "}") fail("a format has a single '}}'");
    Value value = take_field(reader, arguments, next_position);
    if (reader.take_one_of("!")) value = reader.take_one_of("rs") == 'r' ? to_repr(value) : to_text(value);
    const Style style = reader.take_one_of(":") ? parse_brace_style(reader.take_until("}")) : Style();
    if (!reader.take_one_of("}")) fail("a field in a format is not closed by '}}'");
    out.append(format_value(value, style));
  }
  return out;
}

String format_with_percent(const String& pattern, const Value& operand) {
  const bool several = operand.is_list() && operand.list().kind() == List::Kind::tuple;
  const List values = several ? operand.list() : List(Values{operand});
  String out;
  size_t used = 0;
  for (Reader reader(pattern); out.append(reader.take_until("%")), !reader.at_end();) {
    const String percent = reader.take(1);
    if (reader.take_one_of("%")) {
      out.append(percent);
      continue;
    }
    const Value* value = nullptr;
    if (reader.take_one_of("(")) {
      value = operand.dict().find(reader.take_until(")").view());
      reader.take(1);
    } else if (used < values.size()) {
      value = &values[used++];
    }
    if (!value) fail("a field in a format has no value");
    out.append(format_percent_field(*value, take_percent_style(reader)));
  }
  if (used < values.size() && !operand.is_dict()) fail("a format has more values than fields");
  return out;
}

}  // namespace inferrel::jinja

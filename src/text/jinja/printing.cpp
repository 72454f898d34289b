#include "text/jinja/printing.h"

#include <cmath>

#include "base/error.h"
#include "text/jinja/operators.h"
#include "text/jinja/string_operations.h"

namespace inferrel::jinja {
namespace {

/// Printing a number takes about as long as this many simple steps.
constexpr size_t kStepsPerNumber = 4;

std::string number_text(const Value& value) {
  spend_steps(kStepsPerNumber);
  if (value.is_integer()) return str("{}", value.integer());
  if (std::isnan(value.number())) return "nan";
  // fmt picks the same digits and the same notation as Python, but leaves out ".0".
  const std::string text = str("{}", value.number());
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

/// The escapes that Python and JSON share. Empty for any other character.
std::string common_escape(int32_t code_point, char quote) {
  switch (code_point) {
    case '\\': return "\\\\";
    case '\n': return "\\n";
    case '\r': return "\\r";
    case '\t': return "\\t";
    default: return code_point == quote ? std::string{'\\', quote} : std::string();
  }
}

std::string python_escape(int32_t code_point, char quote) {
  std::string escape = common_escape(code_point, quote);
  if (!escape.empty() || is_printable(code_point)) return escape;
  if (code_point <= 0xFF) return str("\\x{:02x}", code_point);
  return code_point <= 0xFFFF ? str("\\u{:04x}", code_point) : str("\\U{:08x}", code_point);
}

std::string json_escape(int32_t code_point, bool ascii_only) {
  std::string escape = common_escape(code_point, '"');
  if (!escape.empty() || (code_point >= ' ' && (code_point <= '~' || !ascii_only))) return escape;
  if (code_point == '\b') return "\\b";
  if (code_point == '\f') return "\\f";
  if (code_point <= 0xFFFF) return str("\\u{:04x}", code_point);
  return str("\\u{:04x}\\u{:04x}", 0xD800 + ((code_point - 0x10000) >> 10), 0xDC00 + (code_point & 0x3FF));
}

void write_repr(const Value& value, String& out);

void write_string_repr(const String& text, String& out) {
  const bool double_quotes = find_first(text.view(), "'") != kNotFound && find_first(text.view(), "\"") == kNotFound;
  const std::string_view quote = double_quotes ? "\"" : "'";
  out.append(quote);
  out.append(map_characters(text, [&](int32_t code_point) { return python_escape(code_point, quote[0]); }));
  out.append(quote);
}

void write_list_repr(const List& list, String& out) {
  const bool tuple = list.kind() == List::Kind::tuple;
  out.append(tuple ? "(" : "[");
  for (const Value& item : list) {
    if (&item != list.begin()) out.append(", ");
    write_repr(item, out);
  }
  out.append(!tuple ? "]" : list.size() == 1 ? ",)" : ")");
}

void write_dict_repr(const Dict& dict, String& out) {
  out.append("{");
  for (const Entry& entry : dict) {
    if (&entry != dict.begin()) out.append(", ");
    write_repr(entry.key, out);
    out.append(": ");
    write_repr(entry.value, out);
  }
  out.append("}");
}

void write_repr(const Value& value, String& out) {
  if (value.is_string()) return write_string_repr(value.string(), out);
  if (value.is_list()) return write_list_repr(value.list(), out);
  if (value.is_dict()) return write_dict_repr(value.dict(), out);
  if (value.is_bool()) return out.append(value.is_true() ? "True" : "False");
  if (value.is_number()) return out.append(number_text(value));
  if (value.is_object()) return out.append(str("<{}>", value.type_name()));
  out.append(value.is_none() ? "None" : "Undefined");
}

std::string json_scalar(const Value& value) {
  if (value.is_none()) return "null";
  if (value.is_bool()) return value.is_true() ? "true" : "false";
  if (!value.is_number()) value.reject("something that JSON can hold");
  if (std::isnan(value.number())) return "NaN";
  if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
  return number_text(value);
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, String& out) : style_(style), out_(out) {}

  void write(const Value& value) {
    if (value.is_string()) return write_string(value.string());
    if (value.is_list() && value.list().is_indexable()) return write_items("[", value.list(), &JsonWriter::write, "]");
    if (!value.is_dict()) return out_.append(json_scalar(value));
    const List pairs(pairs_of(value.dict()));
    write_items("{", style_.sort_keys ? sorted(pairs, pairs, false) : pairs, &JsonWriter::write_pair, "}");
  }

 private:
  void write_string(const String& text) {
    out_.append("\"");
    out_.append(map_characters(text, [&](int32_t code_point) { return json_escape(code_point, style_.ascii_only); }));
    out_.append("\"");
  }

  void write_pair(const Value& pair) {
    const Value& key = pair.list()[0];
    write_string(key.is_string() ? key.string() : String(json_scalar(key)));
    out_.append(style_.key_separator);
    write(pair.list()[1]);
  }

  void write_items(std::string_view open, const List& items, void (JsonWriter::*write_item)(const Value&),
                   std::string_view close) {
    out_.append(open);
    ++level_;
    for (const Value& item : items) {
      if (&item != items.begin()) out_.append(style_.item_separator);
      start_line();
      (this->*write_item)(item);
    }
    --level_;
    if (!items.empty()) start_line();
    out_.append(close);
  }

  void start_line() {
    if (!style_.indent) return;
    out_.append("\n");
    out_.append(repeat(*style_.indent, level_));
  }

  const JsonStyle& style_;
  String& out_;
  int level_ = 0;
};

}  // namespace

String to_text(const Value& value) {
  if (value.is_string()) return value.string();
  return value.is_undefined() ? String() : to_repr(value);
}

String to_repr(const Value& value) {
  String out;
  write_repr(value, out);
  return out;
}

String to_json(const Value& value, const JsonStyle& style) {
  String out;
  JsonWriter(style, out).write(value);
  return out;
}

String escape_html(const String& text) {
  if (text.is_markup()) return text;
  const auto entity_of = [](int32_t code_point) -> std::string {
    switch (code_point) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '"': return "&#34;";
      case '\'': return "&#39;";
      default: return {};
    }
  };
  return map_characters(text, entity_of).as_markup(true);
}

}  // namespace inferrel::jinja

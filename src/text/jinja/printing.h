#pragma once

#include <optional>

#include "text/jinja/value.h"

// Values as text. Strings keep their origins; numbers and punctuation count as the template's.
namespace inferrel::jinja {

/// Python's `str`: what `{{ value }}` writes.
String to_text(const Value& value);

/// Python's `repr`.
String to_repr(const Value& value);

/// The options of Python's `json.dumps`.
struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<String> indent{};
  String item_separator{", "};
  String key_separator{": "};
};

String to_json(const Value& value, const JsonStyle& style);

/// Markup stays as it is; other text is escaped and becomes markup.
String escape_html(const String& text);

}  // namespace inferrel::jinja

#pragma once

#include "text/jinja/object.h"

namespace inferrel::jinja {

/// Python's `pattern.format(...)`.
String format_with_braces(const String& pattern, const Arguments& arguments);

/// Python's `pattern % operand`.
String format_with_percent(const String& pattern, const Value& operand);

}  // namespace inferrel::jinja

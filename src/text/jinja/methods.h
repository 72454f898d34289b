#pragma once

#include "text/jinja/object.h"

namespace inferrel::jinja {

/// Python's method of that name for a string, a list or a dict, or null. As in Jinja2's sandbox, there is none that
/// would change its subject.
Builtin find_method(const Value& subject, std::string_view name);

}  // namespace inferrel::jinja

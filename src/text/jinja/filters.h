#pragma once

#include "text/jinja/object.h"

namespace inferrel::jinja {

/// The filter in `subject | name`, or null.
Builtin find_filter(std::string_view name);

}  // namespace inferrel::jinja

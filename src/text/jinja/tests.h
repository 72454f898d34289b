#pragma once

#include "text/jinja/object.h"

namespace inferrel::jinja {

/// The test in `subject is name`, or null.
Builtin find_test(std::string_view name);

}  // namespace inferrel::jinja

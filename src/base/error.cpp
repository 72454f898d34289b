#include "base/error.h"

#include <fmt/format.h>

namespace inferrel {

std::string detail::format(fmt::string_view pattern, fmt::format_args args) { return fmt::vformat(pattern, args); }

}  // namespace inferrel

#pragma once

#include <fmt/base.h>

#include <stdexcept>
#include <string>

namespace inferrel {

/// A fault that the user can act on. Its message is one line: the cause, then what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {
std::string format(fmt::string_view pattern, fmt::format_args args);
}

/// fmt::format without <fmt/format.h>, which would slow the build of every file.
template <class... Args>
std::string str(fmt::format_string<Args...> pattern, Args&&... args) {
  return detail::format(pattern.get(), fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> pattern, Args&&... args) {
  throw Error(detail::format(pattern.get(), fmt::make_format_args(args...)));
}

}  // namespace inferrel

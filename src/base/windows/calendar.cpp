#include "base/calendar.h"

#include <string_view>

namespace inferrel {
namespace {

/// The C runtime spells "%-d" as "%#d", and ends the program at a code that it does not know, which Linux would copy.
std::string native_pattern(std::string_view pattern) {
  constexpr std::string_view kCodes = "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%";
  std::string native;
  while (!pattern.empty()) {
    const bool is_unpadded = pattern.starts_with("%-");
    const size_t code = is_unpadded ? 2 : 1;
    if (pattern[0] == '%' && code < pattern.size() && kCodes.find(pattern[code]) != kCodes.npos) {
      native.append(is_unpadded ? "%#" : "%") += pattern[code];
      pattern.remove_prefix(code + 1);
    } else {
      native.append(pattern[0] == '%' ? 2 : 1, pattern[0]);
      pattern.remove_prefix(1);
    }
  }
  return native;
}

}  // namespace

size_t format_local_time(std::span<char> out, const std::string& pattern, std::time_t time) {
  std::tm local{};
  localtime_s(&local, &time);
  return std::strftime(out.data(), out.size(), native_pattern(pattern).c_str(), &local);
}

}  // namespace inferrel

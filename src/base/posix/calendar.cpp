#include "base/calendar.h"

namespace inferrel {

size_t format_local_time(std::span<char> out, const std::string& pattern, std::time_t time) {
  std::tm local{};
  localtime_r(&time, &local);
  return std::strftime(out.data(), out.size(), pattern.c_str(), &local);
}

}  // namespace inferrel

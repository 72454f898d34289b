#pragma once

#include <ctime>
#include <span>
#include <string>

namespace inferrel {

/// strftime in the local zone: the length of the result, or 0 if that does not fit. Every system takes "%-d".
size_t format_local_time(std::span<char> out, const std::string& pattern, std::time_t time);

}  // namespace inferrel

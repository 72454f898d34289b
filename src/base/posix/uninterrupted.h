#pragma once

#include <cerrno>

namespace inferrel {

/// Repeats a system call that a signal has cut short.
auto uninterrupted(const auto& call) {
  for (;;) {
    if (const auto result = call(); result >= 0 || errno != EINTR) return result;
  }
}

}  // namespace inferrel

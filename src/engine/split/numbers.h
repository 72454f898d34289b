#pragma once

#include <span>

#include "base/error.h"

namespace inferrel::split {

/// Reads a message's numbers in order.
class NumberReader {
 public:
  explicit NumberReader(std::span<const int64_t> numbers) : rest_(numbers) {}

  bool is_done() const { return rest_.empty(); }
  int64_t next() { return take(1)[0]; }
  /// A count, and that many numbers.
  std::span<const int64_t> list() { return take(next()); }

 private:
  std::span<const int64_t> take(int64_t count) {
    if (count < 0 || count > std::ssize(rest_)) fail("a message makes no sense; run the same build on every rank");
    const std::span<const int64_t> taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  std::span<const int64_t> rest_;
};

}  // namespace inferrel::split

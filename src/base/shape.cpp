#include "base/shape.h"

#include <fmt/ranges.h>

#include "base/error.h"

namespace inferrel {

int64_t element_count(const Shape& shape) {
  // Leaves room to multiply the count by any element size.
  constexpr int64_t kLimit = int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || extent > kLimit / std::max<int64_t>(count, 1)) fail("{} is not a valid shape", to_string(shape));
    count *= extent;
  }
  return count;
}

std::string to_string(const Shape& shape) { return fmt::format("{}", shape); }

}  // namespace inferrel

#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace inferrel {

/// Text that remembers which bytes came from a message, so that a special token typed there stays text.
struct MarkedText {
  struct Range {
    size_t begin;
    size_t end;
    bool operator==(const Range&) const = default;
  };

  std::string text;
  std::vector<Range> literal{};  ///< In order and apart. No special token may overlap one.
};

}  // namespace inferrel

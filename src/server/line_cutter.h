#pragma once

#include "server/query.h"

namespace inferrel::server {

/// Applies LineLimits to a text as it is generated.
class LineCutter {
 public:
  explicit LineCutter(LineLimits limits) : limits_(limits) {}

  /// The text that may be shown. A line's indentation is held back until the line is known to stay.
  std::string push(std::string_view text, std::chrono::nanoseconds elapsed);
  bool has_cut() const { return cut_; }

 private:
  LineLimits limits_;
  std::optional<std::string> indentation_;  ///< While a line has nothing else.
  bool cut_ = false;
};

}  // namespace inferrel::server

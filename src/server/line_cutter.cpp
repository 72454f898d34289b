#include "server/line_cutter.h"

namespace inferrel::server {

std::string LineCutter::push(std::string_view text, std::chrono::nanoseconds elapsed) {
  std::string shown;
  for (const char character : text) {
    if (cut_) break;
    if (indentation_) {
      if (character == ' ' || character == '\t') {
        *indentation_ += character;
        continue;
      }
      const bool is_blank_line = character == '\n' || character == '\r';
      cut_ = !is_blank_line && std::ssize(*indentation_) < limits_.indent;
      if (cut_) break;
      shown += *indentation_;
      indentation_.reset();
    }
    shown += character;
    if (character != '\n') continue;
    cut_ = limits_.time.count() > 0 && elapsed > limits_.time;
    if (limits_.indent > 0) indentation_.emplace();
  }
  return shown;
}

}  // namespace inferrel::server

#pragma once

#include "text/chat/formats/deepseek_v32.h"

namespace inferrel::chat::formats {

/// DeepSeek V4.
inline Format deepseek_v4() {
  Format format = deepseek_v32();
  format.name = "deepseek-v4";
  format.open = "<｜DSML｜tool_calls>\n";
  format.close = "\n</｜DSML｜tool_calls>";
  return format;
}

}  // namespace inferrel::chat::formats

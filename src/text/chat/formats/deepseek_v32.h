#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// DeepSeek V3.2.
inline Format deepseek_v32() {
  return {
      .name = "deepseek-v3.2",
      .calls = {"<｜DSML｜invoke name=\"{name}\">{parameters}\n</｜DSML｜invoke>"},
      .parameter = "\n<｜DSML｜parameter name=\"{key}\" string=\"{is_string}\">{value}</｜DSML｜parameter>",
      .open = "<｜DSML｜function_calls>\n",
      .close = "\n</｜DSML｜function_calls>",
  };
}

}  // namespace inferrel::chat::formats

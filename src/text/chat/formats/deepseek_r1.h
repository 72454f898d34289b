#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// DeepSeek V3 and R1.
inline Format deepseek_r1() {
  return {
      .name = "deepseek-r1",
      .calls = {"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n```json\n{arguments}\n```~<｜tool▁call▁end｜>"},
      .open = "<｜tool▁calls▁begin｜>~",
      .close = "~<｜tool▁calls▁end｜>",
      .sign = "<｜tool▁calls▁begin｜>",
  };
}

}  // namespace inferrel::chat::formats

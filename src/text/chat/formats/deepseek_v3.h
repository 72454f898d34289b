#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// DeepSeek V3.1.
inline Format deepseek_v3() {
  return {
      .name = "deepseek-v3",
      .calls = {"<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>~{arguments}~<｜tool▁call▁end｜>"},
      .open = "<｜tool▁calls▁begin｜>~",
      .separator = "",
      .close = "~<｜tool▁calls▁end｜>",
  };
}

}  // namespace inferrel::chat::formats

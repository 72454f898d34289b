#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// MiniMax M3.
inline Format minimax3() {
  const std::string mark(kElementMark);
  return {
      .name = "minimax3",
      .calls = {mark + "<invoke name=\"{name}\">{arguments}" + mark + "</invoke>"},
      .notation = Notation::elements,
      .open = mark + "<tool_call>\n",
      .close = "\n" + mark + "</tool_call>",
      .thinking = {"<mm:think>", "</mm:think>"},
      .thinking_switch = "thinking_mode",
  };
}

}  // namespace inferrel::chat::formats

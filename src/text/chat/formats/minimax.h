#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// MiniMax M2.
inline Format minimax() {
  return {
      .name = "minimax",
      .calls = {"<invoke name=\"{name}\">{parameters}\n</invoke>"},
      .parameter = "\n<parameter name=\"{key}\">{value}</parameter>",
      .open = "<minimax:tool_call>\n",
      .close = "\n</minimax:tool_call>",
  };
}

}  // namespace inferrel::chat::formats

#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Solar Open, whose reply is several messages.
inline Format solar() {
  return {
      .name = "solar",
      .calls = {"<|tool_call:begin|>{id}<|tool_call:name|>{name}<|tool_call:args|>{arguments}<|tool_call:end|>"},
      .open = "<|tool_calls|>",
      .separator = "",
      .thinking = {"<|think|>", "<|end|>~<|begin|>assistant"},
      .answer = {"<|content|>"},
      .ignored = {"<|begin|>assistant", "<|end|>"},
  };
}

}  // namespace inferrel::chat::formats

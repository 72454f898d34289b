#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Gemma 4.
inline Format gemma4() {
  return {
      .name = "gemma4",
      .calls = {"<|tool_call>call:{name}{arguments}<tool_call|>"},
      .notation = Notation::gemma,
      .separator = "",
      .thinking = {"<|channel>thought\n", "<channel|>"},
  };
}

}  // namespace inferrel::chat::formats

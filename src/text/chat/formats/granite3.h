#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Granite 3.
inline Format granite3() {
  return {
      .name = "granite3",
      .calls = {json_call()},
      .open = "<|tool_call|>~[~",
      .separator = ",~ ",
      .close = "~]",
      .sign = "<|tool_call|>",
  };
}

}  // namespace inferrel::chat::formats

#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Mistral's models from Small 3.2 on, Devstral and Ministral.
inline Format mistral() {
  return {
      .name = "mistral",
      .calls = {"[TOOL_CALLS]{name}[ARGS]~{arguments}", "[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]~{arguments}"},
      .separator = "",
      .thinking = {"[THINK]", "[/THINK]"},
  };
}

}  // namespace inferrel::chat::formats

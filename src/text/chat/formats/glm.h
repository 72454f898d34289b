#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// GLM 4.5 and later, and Laguna.
inline Format glm() {
  return {
      .name = "glm",
      .calls = {"<tool_call>{name}{parameters}\n</tool_call>"},
      .parameter = "\n<arg_key>{key}</arg_key>\n<arg_value>{value}</arg_value>",
  };
}

}  // namespace inferrel::chat::formats

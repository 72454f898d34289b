#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Qwen3-Coder, Qwen3.5, Nemotron 3 and Step 3.5.
inline Format qwen_xml() {
  return {
      .name = "qwen-xml",
      .calls = {"<tool_call>\n<function={name}>{parameters}\n</function>\n</tool_call>"},
      .parameter = "\n<parameter={key}>\n{value}\n</parameter>",
  };
}

}  // namespace inferrel::chat::formats

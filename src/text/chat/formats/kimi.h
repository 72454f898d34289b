#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Kimi K2.
inline Format kimi() {
  return {
      .name = "kimi",
      .calls = {"<|tool_call_begin|>~functions.{name}:{id}~<|tool_call_argument_begin|>~{arguments}~<|tool_call_end|>"},
      .open = "<|tool_calls_section_begin|>~",
      .separator = "",
      .close = "~<|tool_calls_section_end|>",
      .id = "functions.{name}:{id}",
      .sign = "<|tool_calls_section_begin|>",
  };
}

}  // namespace inferrel::chat::formats

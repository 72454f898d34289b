#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Tencent's Hy3.
inline Format hunyuan() {
  return {
      .name = "hunyuan",
      .calls = {"<tool_call:opensource>{name}<tool_sep:opensource>{parameters}\n</tool_call:opensource>"},
      .parameter =
          "\n<arg_key:opensource>{key}</arg_key:opensource>\n<arg_value:opensource>{value}</arg_value:opensource>",
      .open = "<tool_calls:opensource>\n",
      .close = "\n</tool_calls:opensource>",
      .thinking = {"<think:opensource>", "</think:opensource>"},
  };
}

}  // namespace inferrel::chat::formats

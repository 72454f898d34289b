#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// LFM2 and LFM2.5, which write a list of Python calls.
inline Format lfm2() {
  return {
      .name = "lfm2",
      .calls = {"{name}{arguments}"},
      .notation = Notation::python,
      .open = "<|tool_call_start|>~[~",
      .separator = ",~ ",
      .close = "~]~<|tool_call_end|>",
      .sign = "List of tools: ",
  };
}

}  // namespace inferrel::chat::formats

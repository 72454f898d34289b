#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Command R7B and Command A.
inline Format cohere() {
  return {
      .name = "cohere",
      .calls = {R"({~"tool_call_id"~:~ "{id}"~,~ "tool_name"~:~ "{name}"~,~ "parameters"~:~ {arguments}~})"},
      .open = "<|START_ACTION|>~[\n",
      .separator = ",\n",
      .close = "\n]~<|END_ACTION|>",
      .thinking = {"<|START_THINKING|>", "<|END_THINKING|>"},
      .ignored = {"<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|START_TEXT|>", "<|END_TEXT|>"},
  };
}

}  // namespace inferrel::chat::formats

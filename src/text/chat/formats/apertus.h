#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Apertus, which uses a tool's name as a key.
inline Format apertus() {
  return {
      .name = "apertus",
      .calls = {R"({~"{name}"~:~ {arguments}~})"},
      .open = "<|tools_prefix|>~[~",
      .separator = ",~ ",
      .close = "~]~<|tools_suffix|>",
      .thinking = {"<|inner_prefix|>", "<|inner_suffix|>"},
  };
}

}  // namespace inferrel::chat::formats

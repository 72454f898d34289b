#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Apriel 1.5 and 1.6.
inline Format apriel() {
  return {
      .name = "apriel",
      .calls = {json_call(), json_call("arguments", R"(~,~ "id"~:~ "{id}")")},
      .open = "<tool_calls>~[~",
      .separator = ",~ ",
      .close = "~]~</tool_calls>",
      .thinking = {"Here are my reasoning steps:\n", "[BEGIN FINAL RESPONSE]"},
      .ignored = {"[END FINAL RESPONSE]"},
  };
}

}  // namespace inferrel::chat::formats

#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Mistral Nemo and older ones, which write a JSON list.
inline Format mistral_list() {
  return {
      .name = "mistral-list",
      .calls = {json_call(), json_call("arguments", R"(~,~ "id"~:~ "{id}")")},
      .open = "[TOOL_CALLS]~[~",
      .separator = ",~ ",
      .close = "~]",
  };
}

}  // namespace inferrel::chat::formats

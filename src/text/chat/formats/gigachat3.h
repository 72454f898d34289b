#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// GigaChat 3, whose call is a message of its own.
inline Format gigachat3() {
  return {.name = "gigachat3", .calls = {"<|message_sep|>\n\nfunction call<|role_sep|>\n" + json_call()}};
}

}  // namespace inferrel::chat::formats

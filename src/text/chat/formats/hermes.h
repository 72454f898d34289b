#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Qwen 2.5 and 3, Hermes, Granite 4 and many others.
inline Format hermes() { return {.name = "hermes", .calls = {"<tool_call>\n" + json_call() + "\n</tool_call>"}}; }

}  // namespace inferrel::chat::formats

#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// GigaChat 3.1.
inline Format gigachat31() { return {.name = "gigachat3.1", .calls = {"<|function_call|>~" + json_call()}}; }

}  // namespace inferrel::chat::formats

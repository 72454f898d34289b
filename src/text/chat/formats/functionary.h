#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Functionary 3.1.
inline Format functionary() {
  return {.name = "functionary", .calls = {"<function={name}>{arguments}</function>"}, .separator = ""};
}

}  // namespace inferrel::chat::formats

#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Seed-OSS.
inline Format seed() {
  return {
      .name = "seed",
      .calls = {"<seed:tool_call>\n<function={name}>{parameters}\n</function>\n</seed:tool_call>"},
      .parameter = "\n<parameter={key}>{value}</parameter>",
      .thinking = {"<seed:think>", "</seed:think>"},
  };
}

}  // namespace inferrel::chat::formats

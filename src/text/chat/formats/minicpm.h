#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// MiniCPM 5.
inline Format minicpm() {
  return {
      .name = "minicpm",
      .calls = {"<function name=\"{name}\">{parameters}~</function>"},
      .parameter = "~<param name=\"{key}\">{value}</param>",
      .quoted_parameter = "~<param name=\"{key}\"><![CDATA[{value}]]></param>",
  };
}

}  // namespace inferrel::chat::formats

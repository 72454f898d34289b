#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Llama 3.1 to 3.3, which answer with a bare object.
inline Format llama3() {
  Format format{.name = "llama3", .calls = {}, .separator = ";~ "};
  const std::string typed = R"({~"type"~:~ "function"~,~ )" + json_call("parameters").substr(2);
  for (const std::string tag : {"", "<|python_tag|>~"}) {
    for (const std::string& call : {json_call("parameters"), json_call(), typed}) format.calls.emplace_back(tag + call);
  }
  return format;
}

}  // namespace inferrel::chat::formats

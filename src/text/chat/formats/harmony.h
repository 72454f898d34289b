#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// gpt-oss, whose reply is several messages, each on a channel. A call may name its tool before or after that.
inline Format harmony() {
  Format format{
      .name = "harmony",
      .calls = {},
      .separator = "<|call|>~<|start|>assistant~",
      .thinking = {"<|channel|>analysis<|message|>", "<|end|>~<|start|>assistant"},
      .answer = {"<|channel|>final<|message|>", "<|channel|>final~ <|constrain|>json<|message|>"},
      .ignored = {"<|channel|>commentary<|message|>", "<|start|>assistant", "<|end|>", "<|call|>", "<|return|>"},
  };
  for (const std::string header :
       {"<|channel|>commentary to=functions.{name}", "<|channel|>analysis to=functions.{name}",
        "to=functions.{name}<|channel|>commentary"}) {
    for (const char* type : {"~ <|constrain|>json", "~ json", "~ code", "~"}) {
      format.calls.emplace_back(header + type + "<|message|>~{arguments}");
    }
  }
  return format;
}

}  // namespace inferrel::chat::formats

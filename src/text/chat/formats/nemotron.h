#pragma once

#include "text/chat/format.h"

namespace inferrel::chat::formats {

/// Nemotron Nano 2.
inline Format nemotron() {
  return {.name = "nemotron",
          .calls = {json_call()},
          .open = "<TOOLCALL>~[~",
          .separator = ",~ ",
          .close = "~]~</TOOLCALL>"};
}

}  // namespace inferrel::chat::formats

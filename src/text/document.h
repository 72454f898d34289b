#pragma once

#include "text/utf8_text.h"

namespace inferrel {

/// A file's text as its author meant it: without the final line ending. Fails, with `name`, unless it is UTF-8.
inline std::string as_document(std::string bytes, std::string_view name) {
  std::string text = checked_utf8(std::move(bytes), name);
  if (text.ends_with('\n')) text.resize(text.size() - (text.ends_with("\r\n") ? 2 : 1));
  return text;
}

}  // namespace inferrel

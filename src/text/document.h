#pragma once

#include "text/tokenizers/characters.h"
#include "text/utf8_text.h"

namespace inferrel {

/// A file's text as its author meant it: with LF for CR LF, and without the final one. Fails, with `name`, unless it is
/// UTF-8.
inline std::string as_document(std::string bytes, std::string_view name) {
  std::string text = tokenizers::replace_all(checked_utf8(std::move(bytes), name), "\r\n", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace inferrel

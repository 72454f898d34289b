#pragma once

#include <string>

#include "text/marked_text.h"

namespace inferrel {

/// The text with its literal ranges in «».
inline std::string with_marks(const MarkedText& marked) {
  std::string text = marked.text;
  for (auto range = marked.literal.rbegin(); range != marked.literal.rend(); ++range) {
    text.insert(range->end, "»").insert(range->begin, "«");
  }
  return text;
}

}  // namespace inferrel

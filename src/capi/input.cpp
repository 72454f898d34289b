#include "capi/input.h"

#include "base/text_file.h"
#include "text/document.h"

namespace inferrel::capi {

void check_input(const inferrel_input& input, std::string_view name) {
  const int kinds = (input.text ? 1 : 0) + (input.path ? 1 : 0) + (input.values ? 1 : 0);
  if (kinds == 0) fail("{} is empty; give a text, a path or some values", name);
  if (kinds > 1) fail("{} has more than one of a text, a path and values; give one", name);
}

std::string text_of(const inferrel_input& input, std::string_view name) {
  if (input.values) fail("{} must be a text or a text file", name);
  if (input.path) return as_document(read_text_file(path_of(input.path, name)), input.path);
  return input.size == 0 ? std::string(input.text) : std::string(input.text, input.size);
}

}  // namespace inferrel::capi

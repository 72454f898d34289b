#include "text/utf8_text.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizers/characters.h"
#include "text/tokenizers/normalizers.h"

namespace inferrel {

std::string checked_utf8(std::string text, std::string_view name) {
  // The tokenizer would turn each accented letter of a Latin-1 file into U+FFFD, and say nothing.
  if (const std::string valid = tokenizers::valid_utf8(text); valid != text) {
    fail("{} is not UTF-8 at line {}; save it as UTF-8", name,
         std::count(text.begin(), std::ranges::mismatch(text, valid).in1, '\n') + 1);
  }
  return text;
}

std::string tidied(std::string_view text) {
  using namespace tokenizers;
  const std::string composed = unicode_form(UnicodeForm::nfc)(valid_utf8(text));
  std::string result;
  const auto drop_spaces = [&] { result.erase(result.find_last_not_of(" \t") + 1); };
  for (const char byte : replace_all(replace_all(composed, "\r\n", "\n"), "\u00A0", " ")) {
    if (byte == '\n' || byte == '\r') drop_spaces();
    result += byte == '\r' ? '\n' : byte;
  }
  drop_spaces();
  return result;
}

}  // namespace inferrel

#pragma once

#include <string>
#include <string_view>

// RWKV's vocabularies write tokens as the inside of a Python literal, in GGUF too.

namespace inferrel::tokenizers {

/// As between the quotes of a bytes literal.
std::string escape_bytes(std::string_view bytes);

/// \xE9 is a byte if `of_bytes`, and otherwise the character of that number.
std::string unescape(std::string_view literal, bool of_bytes);

}  // namespace inferrel::tokenizers

#pragma once

#include <string>
#include <string_view>

#include "text/tokenizers/vocabulary.h"

// Two of GGUF's tokenizer models store a token under another spelling than its own.

namespace inferrel::tokenizers {

/// `model` is the value of `tokenizer.ggml.model`.
std::string stored_spelling(std::string_view model, std::string_view own, TokenType type);
std::string own_spelling(std::string_view model, std::string_view stored, TokenType type);

}  // namespace inferrel::tokenizers

#pragma once

#include <string>
#include <vector>

#include "loading/checkpoint.h"

namespace inferrel {

/// Adds a folder's tokenizer to the keys of a GGUF file, with as many tokens as the model's embedding has `rows`.
///
/// The `tokenizer.ggml.*` keys say what GGUF can, for other programs. The `inferrel.tokenizer.*` keys say the rest, so
/// that we tokenize exactly as from the folder. The result tells the user where the first fall short.
std::vector<std::string> add_tokenizer_keys(const Checkpoint& folder, int64_t rows, Metadata& keys);

}  // namespace inferrel

#pragma once

#include "text/tokenizers/folder_settings.h"

namespace inferrel::tokenizers {

/// Reads a tokenizer.json. The model's vocabulary and merges, which are nearly all of the file and would be large and
/// slow as JSON values, go straight to their places. `name` is for messages.
Description read_tokenizer_json(std::string_view text, const std::string& name, const FolderSettings& settings);

}  // namespace inferrel::tokenizers

#pragma once

#include <filesystem>

#include "text/tokenizers/folder_settings.h"

namespace inferrel::tokenizers {

/// Reads a tokenizer.json as a stream. The model's vocabulary and merges, which are nearly all of the file and would be
/// large and slow as JSON values, go straight to their places.
Description read_tokenizer_file(const std::filesystem::path& path, const FolderSettings& settings);
/// `name` is for messages.
Description read_tokenizer_json(std::istream& text, const std::string& name, const FolderSettings& settings);

}  // namespace inferrel::tokenizers

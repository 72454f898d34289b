#pragma once

#include "text/tokenizers/folder_settings.h"

namespace inferrel::tokenizers {

/// For a folder without tokenizer.json. None if it has no vocabulary in another form either.
std::optional<Description> read_older_files(const Checkpoint& checkpoint, const FolderSettings& settings);

}  // namespace inferrel::tokenizers

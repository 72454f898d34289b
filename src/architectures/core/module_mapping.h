#pragma once

#include "architectures/core/folder_view.h"

// The parts of `map_standard` for models that embed or score texts.

namespace inferrel {

/// The module list of sentence-transformers, and its prompts.
void map_modules(FolderView& folder);

/// The labels of a model whose `cls.output` has its GGUF name.
void map_labels(FolderView& folder);

}  // namespace inferrel

#pragma once

#include "architectures/core/folder_view.h"

namespace inferrel {

/// `map_standard`, which also gives Qwen3-Reranker its prompt and its head, in the form that llama.cpp has them.
void map_with_reranker(FolderView& folder);

}  // namespace inferrel

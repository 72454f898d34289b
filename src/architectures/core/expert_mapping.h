#pragma once

#include "architectures/core/folder_view.h"

// What the folders of several models with experts share. Each comes before `map_standard`.

namespace inferrel {

/// Drops the `num_nextn_predict_layers` layers of a built-in draft model, which follow the model's own.
void drop_draft_layers(FolderView& folder);

/// For a class whose router always scores by sigmoids, whether or not its settings say so.
void assume_sigmoid_router(FolderView& folder);

/// Mixtral's names: `block_sparse_moe`, and `w1` to `w3` in each expert.
void rename_numbered_experts(FolderView& folder);

}  // namespace inferrel

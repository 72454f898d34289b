#pragma once

#include "architectures/core/folder_view.h"

namespace inferrel {

/// map_standard for the descendants of GPT-2 and Megatron, which have older names for their settings and tensors.
void map_gpt(FolderView& folder);

/// GPT-2's own linear layers store their weights as [inputs, outputs]. Comes before map_gpt.
void transpose_gpt2_weights(FolderView& folder);

/// Reorders `attn_qkv` from each key head's queries, keys and values in turn to all queries, all keys and all values.
void ungroup_qkv(FolderView& folder);

}  // namespace inferrel

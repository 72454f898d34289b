#pragma once

#include "architectures/core/folder_view.h"

// Each takes the place of map_standard, once a folder's time mixing is named `attention`.

namespace inferrel {

/// `blends` is the order in which the folder's low-rank matrices list w, k, v, r and g.
void map_rwkv6(FolderView& folder, std::string_view blends);

void map_rwkv7(FolderView& folder);

}  // namespace inferrel

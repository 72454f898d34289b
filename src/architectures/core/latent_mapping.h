#pragma once

#include "architectures/core/folder_view.h"
#include "layers/latent_attention.h"

namespace inferrel {

/// `map_standard` for a model with latent attention, whose expansion stays in one `attn_kv_b`.
LatentHeads map_latent(FolderView& folder);

/// After `map_latent`: parts the expansion into `attn_k_b` and `attn_v_b`, with the settings that go with those.
void split_latent_expansion(FolderView& folder, const LatentHeads& heads);

}  // namespace inferrel

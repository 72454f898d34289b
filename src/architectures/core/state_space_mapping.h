#pragma once

#include "architectures/core/folder_view.h"

// What the folders of state-space models and their hybrids share.

namespace inferrel {

/// Before `map_standard`: names the tensors of each layer's module `mixer`, and sets the `ssm.*` keys that both forms
/// have from the `mamba_*` settings.
void map_state_space(FolderView& folder, std::string_view mixer);

/// The same for the form with heads.
void map_state_space_heads(FolderView& folder, std::string_view mixer);

/// After those: the names of a model whose body is called `backbone`, and whose layers have one norm.
void rename_backbone(FolderView& folder);

/// The outer settings of the Mamba authors' own library, which rounds the vocabulary up.
void adopt_mamba_library_settings(FolderView& folder);

/// After `map_standard`: gives key heads only to the layers that attend.
void mark_attention_layers(FolderView& folder, const std::function<bool(int64_t layer)>& attends);

}  // namespace inferrel

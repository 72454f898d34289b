#pragma once

#include "architectures/core/folder_view.h"

// Reading a folder's settings, where they differ by layer or by class.

namespace inferrel {

/// Whether the name of one of the folder's classes holds `part`.
bool names_class(const FolderView& folder, std::string_view part);

/// The first of them. Empty if the folder names none.
std::string first_class(const FolderView& folder);

/// `value` of each of the model's layers.
Metadata::Integers for_each_layer(const FolderView& folder, const std::function<int64_t(int64_t layer)>& value);

/// A layer's entry in a list of settings. Fails if the list is too short.
std::string layer_entry(const Metadata::Strings& list, std::string_view key, int64_t layer);

}  // namespace inferrel

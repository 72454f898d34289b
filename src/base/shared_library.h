#pragma once

#include <filesystem>
#include <string_view>

#include "base/platform.h"

namespace inferrel {

inline constexpr std::string_view kSharedLibraryExtension = kIsWindows ? ".dll" : ".so";
inline constexpr char kPathListSeparator = kIsWindows ? ';' : ':';

/// Loads a library for the rest of the process's life, and finds a symbol in it.
void* load_symbol(const std::filesystem::path& library, const char* name);

/// The same for a bare name, which the system looks for in its own folders and beside ours.
void* load_installed_symbol(const char* library, const char* name);

bool is_installed(const char* library);

}  // namespace inferrel

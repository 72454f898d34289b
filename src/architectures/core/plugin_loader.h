#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "architectures/core/registry.h"

namespace inferrel {

/// Loads these plugins, and those that INFERREL_PLUGIN_PATH lists. A folder stands for the libraries in it.
/// A plugin is code, with all the rights of the process, so no other place is ever searched.
void load_plugins(std::span<const std::string> paths, ArchitectureRegistry& registry = ArchitectureRegistry::global());

}  // namespace inferrel

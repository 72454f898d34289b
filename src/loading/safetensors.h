#pragma once

#include <filesystem>
#include <string_view>

#include "loading/checkpoint.h"

namespace inferrel {

/// Adds the tensors of one safetensors file, with `prefix` before each name.
void add_safetensors(const std::filesystem::path& path, std::string_view prefix, Checkpoint::Tensors& tensors);

}  // namespace inferrel

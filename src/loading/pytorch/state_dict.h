#pragma once

#include <filesystem>
#include <string_view>

#include "loading/checkpoint.h"

namespace inferrel {

/// Adds the tensors of a file that torch.save wrote, in either of its formats, with `prefix` before each name.
/// Nothing in the file is ever run.
void add_state_dict(const std::filesystem::path& path, std::string_view prefix, Checkpoint::Tensors& tensors);

}  // namespace inferrel

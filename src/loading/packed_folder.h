#pragma once

#include "loading/checkpoint.h"

namespace inferrel {

/// Some GGUF files are a folder in one piece: their keys hold its JSON files as text, and their tensors keep its names,
/// or short forms of them. This gives that folder, and any other file as it is.
///
/// The settings of `ARCHITECTURE.config` stand at the top. Those of any other key that ends in "config" stand under
/// that key, less the architecture's name.
Checkpoint unpack_folder(Checkpoint file);

}  // namespace inferrel

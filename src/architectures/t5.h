#pragma once

#include "architectures/core/encoder.h"

namespace inferrel {

/// The vectors that T5's encoder gives its tokens.
Value t5_encode(const Scope& model, Value tokens);

void map_t5(FolderView& folder);

}  // namespace inferrel

#pragma once

// MERT as a part of other models.

#include "architectures/core/audio_model.h"

namespace inferrel {

/// The frames before the first layer, and after each.
std::vector<Value> mert_states(const Scope& model, Value samples);
Hearing mert_hearing(const Scope& model);
void map_mert(FolderView& folder);

}  // namespace inferrel

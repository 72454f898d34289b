#pragma once

// MuQ as a part of other models.

#include "architectures/core/audio_model.h"

namespace inferrel {

/// The frames before the first layer, and after each, from what the hearing's features give.
std::vector<Value> muq_states(const Scope& model, Value levels);
Hearing muq_hearing(const Scope& model);
void map_muq(FolderView& folder);

}  // namespace inferrel

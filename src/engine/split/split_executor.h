#pragma once

#include "engine/pipeline.h"
#include "engine/split/leader.h"

namespace inferrel::split {

/// Sends batches around the ring, and runs the head on what comes back. `stage_batch` is the most tokens that any stage
/// wants at once.
std::unique_ptr<Pipeline> make_executor(Leader& leader, std::span<const StateSpec> states, int64_t stage_batch);

}  // namespace inferrel::split

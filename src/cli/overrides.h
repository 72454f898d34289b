#pragma once

#include "cli/commands.h"
#include "loading/checkpoint.h"

namespace inferrel::cli {

Checkpoint overridden(Checkpoint checkpoint, const OverrideArguments& arguments);

}  // namespace inferrel::cli

#pragma once

#include "architectures/core/architecture.h"
#include "loading/adapter.h"

namespace inferrel {

/// A PEFT adapter in GGUF's vocabulary, its rows and columns moved as the architecture moves those of `folder`.
Adapter map_adapter(const Adapter& adapter, const Checkpoint& folder, const Architecture& architecture,
                    const std::string& name);

/// Adds each change as a branch beside the product that it changes. Merging it into quantized weights would round
/// most of it away.
void apply_adapter(const Adapter& adapter, Network& network);

}  // namespace inferrel

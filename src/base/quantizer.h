#pragma once

#include <cstddef>
#include <span>

#include "base/tensor_type.h"

namespace inferrel {

/// from_floats for a type that has a BlockLayout. A block's bytes depend on its own values alone.
/// `importance`, if given, has a weight for each value's squared error. Types with sub-scales heed it.
void quantize(const TypeInfo& type, std::span<const float> values, std::byte* out,
              std::span<const float> importance = {});

}  // namespace inferrel

#pragma once

#include <cstddef>
#include <span>

#include "base/tensor_type.h"

namespace inferrel {

/// from_floats for a type that has a BlockLayout. A block's bytes depend on its own values alone.
void quantize(const TypeInfo& type, std::span<const float> values, std::byte* out);

}  // namespace inferrel

#pragma once

#include <cstdint>

namespace inferrel {

/// An index into a model's vocabulary.
using Token = int32_t;

}  // namespace inferrel

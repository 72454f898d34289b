#pragma once

#include "base/block_layout.h"

namespace inferrel {

/// The scale times the levels' unit.
float scale_of(ScaleFormat format, uint16_t bits, float unit);

float sub_scale_of(SubScaleFormat format, int8_t stored);

}  // namespace inferrel

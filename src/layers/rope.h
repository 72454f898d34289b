#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// The frequencies of `width` rotated values, before any scaling for long contexts.
Floats rope_frequencies(double base, int64_t width);

/// How many of a head's values turn, by the setting `key`: at least one pair, and by default all.
int64_t rope_width(const Scope& layer, int64_t head_width, std::string_view key = "rope.dimension_count");

/// Where the ends of YaRN's blend fall.
enum class YarnRamp { whole_pairs, exact };

/// RoPE as the model's `rope.*` settings and tables of divisors describe it.
op::RopeAngles rope_angles(const Scope& layer, int64_t head_width, YarnRamp usual = YarnRamp::whole_pairs);

}  // namespace inferrel

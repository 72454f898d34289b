#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// `attention.temperature_scale` and `attention.temperature_length` override the first two.
struct Temperature {
  double scale = 0;
  std::optional<int64_t> length{};
  int64_t offset = 0;
};

/// Queries times 1 + scale * log(1 + floor((position + offset) / length)), which keeps attention sharp in long texts.
Value sharpened_by_position(const Scope& layer, Value queries, const Temperature& usual = {});

}  // namespace inferrel

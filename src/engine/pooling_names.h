#pragma once

#include <optional>

#include "base/error.h"
#include "graph/operations.h"

namespace inferrel {

/// "" is the model's own.
inline std::optional<Pooling> parse_pooling(std::string_view name) {
  if (name.empty()) return std::nullopt;
  if (name == "none") return Pooling::none;
  if (name == "mean") return Pooling::mean;
  if (name == "cls") return Pooling::cls;
  if (name == "last") return Pooling::last;
  fail("there is no pooling named \"{:.80}\"; choose mean, cls or last", name);
}

}  // namespace inferrel

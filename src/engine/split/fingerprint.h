#pragma once

#include "graph/graph.h"

namespace inferrel::split {

/// Tells apart networks from different files or flags, by their structure, their small parameters and a sample of their
/// weights.
std::string fingerprint(const Network& network);

}  // namespace inferrel::split

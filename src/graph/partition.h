#pragma once

#include <span>

#include "graph/graph.h"

// Cuts a decoder's graph into stages, one for each device, between which a single matrix of activations travels.
//
// The first device also gets the head, which turns the last stage's result into logits. So the logits, which are far
// wider than any activation, never travel, and a table that both embeds and predicts is held once.

namespace inferrel {

/// The first stage's second graph, which takes the last stage's result. Devices choose kernels by entry, and treat this
/// one as they do `decode`.
inline constexpr Entry kHeadEntry = Entry::text;

/// Where each stage's nodes end. The head follows the last.
using Cuts = std::vector<int64_t>;

/// Gives each device weights in proportion to its free memory. Fails, saying why, if the network cannot be cut so.
Cuts plan_cuts(const Network& network, std::span<const int64_t> free_memory);

/// One device's share of a network. Its graphs take vectors, and compute the same bits as the whole.
struct StageNetwork {
  Network network;
  std::vector<int> whole_states;  ///< For each of its states, the number that it has in the whole.
};

StageNetwork cut_stage(const Network& network, const Cuts& cuts, int stage);

}  // namespace inferrel

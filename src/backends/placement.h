#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "graph/matrices.h"

namespace inferrel {

/// What to keep off a GPU even if it would fit.
struct Offload {
  std::optional<int64_t> gpu_layers{};  ///< Only the last so many layers, of which the output is one, go on the GPU.
  bool cpu_experts = false;
};

/// The names of the matrices to put on a GPU with room for `budget` bytes. A node with any other runs on the CPU.
///
/// Those that every token reads whole go first, then experts, and last the tables that are only looked up.
std::set<std::string> place_on_gpu(const Network& network, const Offload& offload, int64_t budget,
                                   const std::function<int64_t(const Matrix&)>& bytes_of);

}  // namespace inferrel

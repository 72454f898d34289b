#pragma once

#include "engine/split/mpi_module.h"

namespace inferrel::split {

/// How many ranks an MPI launcher has started, by its environment variables. 1 without one, or if INFERREL_MPI is 0.
int launched_ranks();

/// Loads MPI and joins the other ranks.
std::shared_ptr<MpiLink> join_ranks();

}  // namespace inferrel::split

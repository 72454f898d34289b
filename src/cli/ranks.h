#pragma once

#include "backends/devices.h"

// Under an MPI launcher, rank 0 runs the command, and the others follow it: each holds some layers of its model.

namespace inferrel::cli {

/// Does nothing without a launcher. Fails if the command cannot use several ranks.
void join_ranks(const std::string& command);
/// After a command that has succeeded.
void leave_ranks();

bool has_ranks();
bool is_follower();
/// "rank N: " on a follower.
std::string rank_prefix();

/// All ranks as one device, or without ranks the devices that the options name.
std::shared_ptr<Device> open_all_devices(const DeviceOptions& options);
/// Works for rank 0 until it leaves.
void follow_leader(const DeviceOptions& options, const Network& network);

}  // namespace inferrel::cli

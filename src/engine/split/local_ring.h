#pragma once

#include "backends/devices.h"

namespace inferrel::split {

/// Two or more devices of this process as one, each with a thread that feeds it.
std::shared_ptr<Device> join_devices(std::vector<std::shared_ptr<Device>> devices);

/// Opens a device that has the machine's memory in common with `sharers` CPU devices, itself among them.
std::shared_ptr<Device> open_sharing(DeviceOptions options, int sharers);

/// As open_device, but the name may be several, with commas between them.
std::shared_ptr<Device> open_devices(const DeviceOptions& options);

}  // namespace inferrel::split

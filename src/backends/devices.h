#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/device.h"

namespace inferrel {

struct DeviceOptions {
  std::string name = "auto";  ///< "auto", or one of device_names().
  int threads = 0;            ///< 0: one for each usable core.
  int64_t memory = 0;         ///< The budget in bytes. 0: what the system has free.
};

/// "cpu", then "cpu:SET" for each instruction set that it can be held to, the best first.
std::vector<std::string> device_names();

std::shared_ptr<Device> open_device(const DeviceOptions& options = {});

}  // namespace inferrel

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/placement.h"
#include "graph/device.h"

namespace inferrel {

struct DeviceOptions {
  std::string name = "auto";  ///< "auto", or one of device_names().
  int threads = 0;            ///< 0: one for each usable core.
  int64_t memory = 0;         ///< The budget in bytes. 0: what the system has free.
  Offload offload{};
};

/// "cpu", then "cpu:SET" for each instruction set that it can be held to, the best first, then "cuda:N" for each GPU.
std::vector<std::string> device_names();

/// Why a machine with an NVIDIA driver has no GPU to offer. Empty if it has one, or has no driver.
std::string gpu_problem();

/// "auto" is what INFERREL_DEVICE names, or else the CPU: the CUDA back end has not yet been run on a GPU.
std::shared_ptr<Device> open_device(const DeviceOptions& options = {});

}  // namespace inferrel

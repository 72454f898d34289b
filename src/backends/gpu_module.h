#pragma once

#include "backends/devices.h"

namespace inferrel {

/// What a back end in a library of its own offers, under the name `inferrel_gpu_module`.
struct GpuModule {
  /// The GPUs that are new enough. Fails, saying why, if there are GPUs and none can be used.
  std::vector<int> (*usable)();
  /// `host` runs what is not on the GPU.
  std::shared_ptr<Device> (*open)(int index, const DeviceOptions& options, std::shared_ptr<Device> host);
};

}  // namespace inferrel

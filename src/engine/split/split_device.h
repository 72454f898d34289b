#pragma once

#include "engine/split/link.h"
#include "graph/device.h"

namespace inferrel::split {

/// The stages of a ring as one device, which holds one model at a time. `own` is the leader's.
std::shared_ptr<Device> lead(std::shared_ptr<Link> link, std::shared_ptr<Device> own);

/// The leader's own, if the device is a ring. Otherwise the device itself.
std::shared_ptr<Device> first_device(const std::shared_ptr<Device>& device);

}  // namespace inferrel::split

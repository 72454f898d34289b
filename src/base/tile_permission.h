#pragma once

namespace inferrel {

/// Asks the system to let this process use Intel's tile registers, and says whether it may.
bool request_tile_registers();

}  // namespace inferrel

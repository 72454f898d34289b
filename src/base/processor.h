#pragma once

// What only the system can say about the processor's instructions.

namespace inferrel {

/// Asks the system to let this process use Intel's tile registers, and says whether it may.
bool request_tile_registers();

/// Whether this is an ARM processor with SDOT.
bool has_arm_dot_product();

}  // namespace inferrel

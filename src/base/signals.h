#pragma once

#include <memory>

namespace inferrel {

/// Has the first SIGINT or SIGTERM, or Ctrl-C or Ctrl-Break on Windows, end `wait_for_stop_signal` and not the program.
void catch_stop_signals();
void wait_for_stop_signal();

/// While the result lives, this thread's writes to a closed connection fail, and the program's signals stay as they
/// are.
[[nodiscard]] std::shared_ptr<void> block_pipe_signal();

}  // namespace inferrel

#include "base/signals.h"

#include <atomic>

#include "base/windows/win32.h"

namespace inferrel {
namespace {

std::atomic<bool> stop_requested;

/// Runs on a thread of its own. What it declines ends the program.
BOOL WINAPI on_console_event(DWORD event) {
  if ((event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) || stop_requested.exchange(true)) return FALSE;
  stop_requested.notify_all();
  return TRUE;
}

}  // namespace

void catch_stop_signals() { SetConsoleCtrlHandler(on_console_event, TRUE); }
void wait_for_stop_signal() { stop_requested.wait(false); }

std::shared_ptr<void> block_pipe_signal() { return nullptr; }

}  // namespace inferrel
